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
    """Changes when the file does. None if there is no such file."""
    try:
        status = os.stat(str(path))
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def replace(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and never a part."""
    draft = path.with_name(f"{DRAFT_PREFIX}{os.getpid()}")
    path.parent.mkdir(mode=0o700, exist_ok=True)
    draft.write_text(text)
    draft.replace(path)


def remove(path: Path) -> bool:
    """Whether it was there."""
    with contextlib.suppress(OSError):
        path.unlink()
        return True
    return False
