"""Reading the small text files of the kernel and of the MoM."""

import os
from typing import List


def text_of(path: str) -> str:
    """Read a file without the white space around it. One that is missing is empty. Some kernels end a file in a NUL."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read().partition("\0")[0].strip()
    except OSError:
        return ""


def field_of(text: str, key: str, separator: str = ":") -> str:
    """Find the value on a line such as `GPU UUID: GPU-aa`. It is empty if no line has that key."""
    pairs = (line.partition(separator) for line in text.splitlines())
    return next((value.strip() for name, _, value in pairs if name.strip() == key), "")


def names_in(folder: str) -> List[str]:
    """List a folder in the order of its names. One that is missing is empty."""
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def numbers_in(folder: str, prefix: str) -> List[int]:
    """List the numbers of a folder's entries such as node0 and node1, in ascending order."""
    endings = (name[len(prefix) :] for name in names_in(folder) if name.startswith(prefix))
    return sorted(int(ending) for ending in endings if ending.isdecimal())
