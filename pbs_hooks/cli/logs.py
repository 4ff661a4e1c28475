"""Finding and opening the accounting logs that `report` is given."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Sequence

from nodefilter.errors import Error

_UNPACKERS: Dict[str, Any] = {".gz": gzip.open, ".xz": lzma.open, ".bz2": bz2.open}
_BYTES_AT_ONCE = 1 << 20


def files_among(names: Iterable[str]) -> List[str]:
    """List each file once. A folder stands for all files in it and below it that are not hidden."""
    files = []
    for name in names:
        if name != "-" and os.path.isdir(name):
            files += _files_in(name)
        else:
            files.append(name)
    return list({os.path.realpath(name): name for name in files}.values())


def _files_in(folder: str) -> List[str]:
    try:
        entries = sorted(os.listdir(folder))
    except OSError as error:
        raise Error(f"cannot read {folder}: {error.strerror}.") from None
    return files_among(os.path.join(folder, entry) for entry in entries if not entry.startswith("."))


def progress_bar(names: Sequence[str]) -> Any:
    """Make a bar for the bytes of these files, which is shown only on a terminal."""
    # The library is slow to load, and no other command needs it.
    from tqdm import tqdm

    has_size = all(os.path.isfile(name) and Path(name).suffix not in _UNPACKERS for name in names)
    total = sum(map(os.path.getsize, names)) if has_size else None
    # The bar moves the cursor, which our own sys.stderr would not let it.
    return tqdm(total=total, unit="B", unit_scale=True, leave=False, disable=None, file=sys.__stderr__)


def lines_of(name: str, bar: Any) -> Iterator[str]:
    """Read a file, unpacking it if its name says so. The name `-` is the standard input."""
    opener = _UNPACKERS.get(Path(name).suffix, open)
    try:
        data = sys.stdin.buffer if name == "-" else opener(name, "rb")
        with io.TextIOWrapper(data, encoding="utf-8-sig", errors="replace") as file:
            for batch in iter(lambda: file.readlines(_BYTES_AT_ONCE), []):
                bar.update(sum(map(len, batch)))
                yield from batch
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise Error(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None
