"""The dry run: whether a job could run, and why a queued one waits.

The command uses `dry_run`, `verdict` and `why`, and the check hook `verdict`.
"""
