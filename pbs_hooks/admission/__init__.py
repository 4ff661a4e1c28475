"""A request comes in, from qsub, qalter or pbs_rsub, and is rewritten for the scheduler.

Callers read it with `reading`, `alteration` or `reservation`, and hand the result to `steps.admit`. A plain job
goes to `plain_jobs`.
"""
