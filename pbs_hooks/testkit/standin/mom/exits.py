"""The values of Exit_status that PBS gives, where the job's script has given none."""

KILLED = 271
RERUN = -11
PROLOGUE_REJECTED = -16
DELETED_AT_START = -17
RERUN_BY_HOOK = -18
DELETED_BY_HOOK = -19
OVER_WALLTIME = -29
NEVER_STARTED = (PROLOGUE_REJECTED, DELETED_AT_START)
# After these, the job is queued again.
REQUEUES = (PROLOGUE_REJECTED,)
