"""PTL's exceptions. `msg` has the lines that a command printed, and `rc` its exit status."""

from typing import Any, Dict, Type


class _Report:
    def __init__(self, rv: object = None, rc: object = None, msg: Any = None) -> None:
        self.rv = rv
        self.rc = rc
        self.msg = msg

    def __str__(self) -> str:
        return f"rc={self.rc}, rv={self.rv}, msg={self.msg}"


class PtlException(_Report, Exception):
    """The root of PTL's errors for a command that has failed."""


class PtlFailureException(_Report, AssertionError):
    """The root of PTL's errors that fail a test as an assertion does."""


class PtlExpectError(PtlFailureException):
    """`expect` has not seen what it waited for."""


class PtlLogMatchError(PtlFailureException):
    """`log_match` has not found its line, or has found one that should not be there."""


_REQUESTS = (
    "Service Connect Status Submit Manager Deljob Delresv Delete Run Signal Message Hold Release Order Rerun Move "
    "Alter ResvAlter Resource Select SchedConfig MomConfig InitServices Qterm"
)
# For each kind of request, the exception that its refusal is: Submit has PbsSubmitError.
REFUSALS: Dict[str, Type[PtlException]] = {
    request: type(f"Pbs{request}Error", (PtlException,), {}) for request in _REQUESTS.split()
}
