"""Whether the child of a periodic hook still has its server. The top of the hook script uses this too."""

import os


def is_orphan() -> bool:
    """Whether the server that forked this process has died, so that another process has adopted it.

    That can happen before the child runs its first line of ours, so it is no use to note the parent's id and compare.
    """
    return command_of(os.getppid()) != command_of(os.getpid())


def command_of(process: int) -> bytes:
    """The name of a process's program, which a child has from its parent."""
    try:
        with open(f"/proc/{process}/comm", "rb") as file:
            return file.read()
    except OSError:
        return b""
