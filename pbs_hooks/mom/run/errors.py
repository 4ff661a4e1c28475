"""Why a step cannot start or go on."""

from nodefilter.errors import Error

BAD_INPUT = 2
NO_PROGRAM = 127
LAUNCH_FAILED = 1


class StepError(Error):
    """A fault of the step itself, and not of one of its programs. `status` is the command's exit status."""

    def __init__(self, message: str, status: int = BAD_INPUT) -> None:
        super().__init__(message)
        self.status = status
