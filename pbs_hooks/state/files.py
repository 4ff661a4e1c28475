"""Files in the root-only state folder. The writer hook uses this too, so it loads no library."""

import contextlib
import os
from pathlib import Path
from typing import Optional, Tuple

DRAFT_PREFIX = "draft-"
# What reading a file of ours raises if it is missing, cut short, or from another release.
DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError)

Identity = Tuple[int, ...]


def identity(path: Path) -> Optional[Identity]:
    """A value that changes whenever the file does. It is None if there is no such file."""
    try:
        status = os.stat(str(path))
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def replace(path: Path, text: str) -> None:
    """Write a file in one step, so that a reader sees the old text or the new, and never a part."""
    draft = path.with_name(f"{DRAFT_PREFIX}{os.getpid()}")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft.write_text(text)
    draft.replace(path)


def remove(path: Path) -> bool:
    """Remove a file, and say whether it was there."""
    with contextlib.suppress(OSError):
        path.unlink()
        return True
    return False
