"""PTL's constants. Their values here are the words of qmgr."""

from typing import FrozenSet

JOB = "job"
RESV = "resv"
NODE = "node"
QUEUE = "queue"
SERVER = "server"
SCHED = "sched"
HOOK = "hook"
RSC = "resource"
MGR_CMD_CREATE = "create"
MGR_CMD_SET = "set"
MGR_CMD_UNSET = "unset"
MGR_CMD_DELETE = "delete"
ROOT_USER = "root"
TEST_USER = "pbsuser"
TEST_USER1 = "pbsuser1"


def words(text: str) -> FrozenSet[str]:
    """Split a text into the set of its words. This is for writing long lists of PBS's names."""
    return frozenset(text.split())
