"""Tests for any PBS hook, with PTL's names, that run with or without PBS. Only the names in `__all__` are public."""

from .client import PbsServer
from .errors import NotModelled, PbsAlterError, PbsError, PbsManagerError, PbsRunError, PbsSubmitError
from .expectation import EQ, MATCH_RE, NE, SET, UNSET
from .names import (
    HOOK,
    JOB,
    MGR_CMD_CREATE,
    MGR_CMD_DELETE,
    MGR_CMD_SET,
    MGR_CMD_UNSET,
    NODE,
    QUEUE,
    RESV,
    ROOT_USER,
    RSC,
    SCHED,
    SERVER,
    TEST_USER,
    TEST_USER1,
)
from .requests import Job, Reservation

__all__ = [
    "EQ",
    "HOOK",
    "JOB",
    "MATCH_RE",
    "MGR_CMD_CREATE",
    "MGR_CMD_DELETE",
    "MGR_CMD_SET",
    "MGR_CMD_UNSET",
    "NE",
    "NODE",
    "QUEUE",
    "RESV",
    "ROOT_USER",
    "RSC",
    "SCHED",
    "SERVER",
    "SET",
    "TEST_USER",
    "TEST_USER1",
    "UNSET",
    "Job",
    "NotModelled",
    "PbsAlterError",
    "PbsError",
    "PbsManagerError",
    "PbsRunError",
    "PbsServer",
    "PbsSubmitError",
    "Reservation",
]
