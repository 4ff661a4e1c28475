"""The dry run: whether a job could run, why a queued one waits, and what it has asked for.

The command uses every module but `routing`, and the check hook `verdict` and `resources`.
"""
