"""The numbers in the `pbs` module."""

from typing import Dict

# In the order in which qmgr lists them.
SERVER_EVENTS = {
    "queuejob": 1,
    "postqueuejob": 1 << 27,
    "modifyjob": 2,
    "resvsub": 4,
    "modifyresv": 1 << 26,
    "movejob": 8,
    "runjob": 16,
    "jobobit": 1 << 23,
    "management": 1 << 21,
    "periodic": 1 << 15,
    "resv_confirm": 1 << 25,
    "resv_begin": 1 << 24,
    "resv_end": 1 << 16,
}
MOM_EVENTS = {
    "execjob_begin": 64,
    "execjob_prologue": 128,
    "execjob_epilogue": 256,
    "execjob_end": 512,
    "execjob_preterm": 1024,
    "execjob_launch": 2048,
    "execjob_attach": 1 << 14,
    "execjob_resize": 1 << 17,
    "execjob_abort": 1 << 18,
    # It never fires, as the stand-in suspends no job.
    "execjob_preresume": 1 << 20,
    "exechost_periodic": 4096,
    "exechost_startup": 8192,
}
EVENTS = {**SERVER_EVENTS, **MOM_EVENTS}
# A hook may compare with these, but the stand-in never fires them.
OTHER_EVENTS = {
    "provision": 32,
    "execjob_postsuspend": 1 << 19,
    "modifyvnode": 1 << 22,
}
JOB_STATES = {"T": 0, "Q": 1, "H": 2, "W": 3, "R": 4, "E": 5, "X": 6, "B": 7, "M": 8, "F": 9, "S": 400, "U": 410}
NODE_STATES = {"free": 0, "offline": 1, "down": 2, "job-busy": 16}
SEVERITIES = {"LOG_DEBUG": 5, "LOG_WARNING": 6, "LOG_ERROR": 7}


def _numbered(prefix: str, names: str, first: int = 0) -> Dict[str, int]:
    return {prefix + name: number for number, name in enumerate(names.split(), first)}


def _bits(prefix: str, names: str) -> Dict[str, int]:
    return {name: 1 << number for name, number in _numbered(prefix, names).items()}


RESERVATION_STATES = _numbered(
    "RESV_",
    "NONE UNCONFIRMED CONFIRMED WAIT TIME_TO_RUN RUNNING FINISHED BEING_DELETED DELETED DELETING_JOBS DEGRADED "
    "BEING_ALTERED IN_CONFLICT",
)
_NODE_BITS = {
    "FREE": 0,
    "OFFLINE": 1,
    "DOWN": 2,
    "UNRESOLVABLE": 8,
    "JOBBUSY": 16,
    "STALE": 32,
    "JOB_EXCLUSIVE": 64,
    "BUSY": 128,
    "PROV": 2048,
    "WAIT_PROV": 4096,
    "RESV_EXCLUSIVE": 8192,
    "SLEEP": 1 << 18,
}
CONSTANTS = {
    **{name.upper(): number for name, number in {**EVENTS, **OTHER_EVENTS}.items()},
    **{f"HOOK_EVENT_{name.upper()}": number for name, number in {**EVENTS, **OTHER_EVENTS}.items()},
    **_numbered("JOB_STATE_", "TRANSIT QUEUED HELD WAITING RUNNING EXITING EXPIRED BEGUN MOVED FINISHED"),
    "JOB_STATE_SUSPEND": 400,
    "JOB_STATE_SUSPEND_USERACTIVE": 410,
    "JOB_SUBSTATE_QUEUED": 10,
    **_numbered("JOB_SUBSTATE_", "HELD SYNCHOLD DEPNHOLD", 20),
    "JOB_SUBSTATE_WAITING": 30,
    **_numbered("JOB_SUBSTATE_", "PRERUN RUNNING SUSPEND", 41),
    **_numbered("JOB_SUBSTATE_", "EXITING STAGEOUT STAGEDEL EXITED", 50),
    **_numbered("JOB_SUBSTATE_", "KILLSIS RUNEPILOG OBIT TERM RERUN RERUN1 RERUN2 RERUN3", 56),
    **_numbered("JOB_SUBSTATE_", "EXPIRED BEGUN", 69),
    "JOB_SUBSTATE_TRANSIN": 0,
    **_numbered("JOB_SUBSTATE_", "TERMINATED FINISHED FAILED MOVED", 91),
    **{name.replace("RESV_", "RESV_STATE_"): number for name, number in RESERVATION_STATES.items()},
    **{prefix + name: bit for name, bit in _NODE_BITS.items() for prefix in ("ND_", "ND_STATE_")},
    "ND_STATE_UNKNOWN": 256,
    "ND_STATE_OFFLINE_BY_MOM": 1 << 14,
    "ND_STATE_MAINTENANCE": 1 << 17,
    "ND_STATE_VNODE_UNAVAILABLE": 409903,
    **_numbered("ND_", "PBS DEFAULT_SHARED DEFAULT_EXCL IGNORE_EXCL FORCE_EXCL DEFAULT_EXCLHOST FORCE_EXCLHOST"),
    **_numbered("SV_STATE_", "IDLE HOT ACTIVE SHUTDEL SHUTIMM SHUTSIG", 1),
    **_numbered("QTYPE_", "EXECUTION ROUTE", 1),
    **_bits("EVENT_", "ERROR SYSTEM ADMIN JOB JOB_USAGE SECURITY SCHED DEBUG DEBUG2 RESV DEBUG3 DEBUG4"),
    **_numbered("MGR_CMD_", "NONE CREATE DELETE SET UNSET LIST PRINT ACTIVE IMPORT EXPORT LAST", -1),
    **_numbered("MGR_OBJ_", "NONE SERVER QUEUE JOB NODE RESV RSC SCHED HOST HOOK PBS_HOOK", -1),
    "MGR_OBJ_LAST": 12,
    **_numbered("BRP_CHOICE_", "NULL Queue RdytoCom Commit Select Status Text Locate RescQuery PreemptJobs", 1),
    **_numbered("BATCH_OP_", "SET UNSET INCR DECR EQ NE GE GT LE LT DFLT"),
    **_bits("ATR_VFLAG_", "SET MODIFY DEFLT MODCACHE INDIRECT TARGET HOOK"),
    "EVENT_FORCE": 1 << 15,
    "MOM_EVENTS": 1998784,
    **SEVERITIES,
}
_TABLES = "HOOK_EVENT JOB_STATE JOB_SUBSTATE RESV_STATE MGR_CMDS MGR_OBJS BRP_CHOICES BATCH_OPS ATR_VFLAGS"
REVERSED = {
    f"REVERSE_{table}": {number: name for name, number in CONSTANTS.items() if name.startswith(table.rstrip("S") + "_")}
    for table in _TABLES.split()
}
