"""The failures of PBS's commands, as types that a caller can catch.

A command's exit status does not reliably tell its failures apart, so `failure_of` goes by what it has printed.
"""

from nodefilter.errors import Error, excerpt


class CommandFailed(Error):
    """One of PBS's commands ran and reported a failure. The text quotes what it printed."""


class UnknownJob(CommandFailed):
    """qstat was asked about a job that the server does not have."""


class JobFinished(CommandFailed):
    """qstat was asked about a job that has finished, which only `qstat -x` shows."""


class NoVnodes(CommandFailed):
    """pbsnodes was asked to list the vnodes of a server that has none."""


class ResourceBusy(CommandFailed):
    """qmgr could not delete or change a resource, because something such as a job or a reservation names it."""


class RefusedByNodefilter(CommandFailed):
    """qsub did not submit a job, because one of our own hooks refused it."""


# Each row has a command, words that it prints, and the failure that they mean.
_KNOWN_FAILURES = (
    ("qstat", "Unknown Job Id", UnknownJob),
    ("qstat", "has finished", JobFinished),
    ("pbsnodes", "no node list", NoVnodes),
    ("qmgr", "busy", ResourceBusy),
    ("qsub", "qsub: nodefilter: ", RefusedByNodefilter),
)


def failure_of(command: str, stderr: str) -> CommandFailed:
    """Return the error to raise for a command that has failed, given what it printed.

    >>> failure_of("qstat", "qstat: Unknown Job Id 7.server")  # doctest: +ELLIPSIS
    UnknownJob('qstat failed: qstat: Unknown Job Id 7.server'...)
    """
    message = f"{command} failed: {excerpt(stderr.strip(), 600)}"
    for name, words, error_type in _KNOWN_FAILURES:
        if name == command and words in message:
            return error_type(message)
    return CommandFailed(message)
