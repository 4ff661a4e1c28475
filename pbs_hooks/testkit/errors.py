"""What the kit raises."""

from typing import Optional


class PbsError(Exception):
    """A PBS command failed. As in PTL, `msg` has the lines that it printed and `rc` its exit status."""

    def __init__(self, text: str, rc: int = 1) -> None:
        super().__init__(text)
        self.msg = text.splitlines()
        self.rc = rc


class PbsSubmitError(PbsError):
    """qsub or pbs_rsub was refused."""


class PbsAlterError(PbsError):
    """qalter or pbs_ralter was refused."""


class PbsManagerError(PbsError):
    """qmgr was refused."""


class PbsRunError(PbsError):
    """qrun was refused."""


class NotModelled(Exception):
    """The stand-in cannot tell what PBS would do."""

    # A hook may swallow any exception, so the latest is also kept here, and the stand-in raises it again.
    last: Optional["NotModelled"] = None

    def __init__(self, what: str) -> None:
        super().__init__(what)
        NotModelled.last = self

    def __str__(self) -> str:
        return f"the stand-in does not model {self.args[0]}. Run this test with --pbs-live."
