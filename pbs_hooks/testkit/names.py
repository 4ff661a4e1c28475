"""PTL's constants. Their values here are the words of qmgr."""

JOB, RESV, NODE, QUEUE, SERVER, SCHED, HOOK, RSC = "job", "resv", "node", "queue", "server", "sched", "hook", "resource"
MGR_CMD_CREATE, MGR_CMD_SET, MGR_CMD_UNSET, MGR_CMD_DELETE = "create", "set", "unset", "delete"
ROOT_USER, TEST_USER, TEST_USER1 = "root", "pbsuser", "pbsuser1"
