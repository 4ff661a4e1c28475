"""Reading letters beyond ASCII from what PBS's commands print.

Where a C `char` is signed, as on x86, they take each byte from 0x80 up for a control character. They print it as `^`
and the byte plus 64, so `é` comes out as four other bytes. A long value may also be folded between any two.
"""

import re
from typing import Match

_FOLD = "(?:\n\t)?"
# The second byte of each later pair is no UTF-8, so no real text looks like this.
_SHIFTED_LETTER = re.compile(f"\\^([\x02-\x34])((?:{_FOLD}\\^[\udcc0-\udcff])+)")


def readable(printed: str) -> str:
    """Mend a command's output that was decoded with `surrogateescape`. Any other bad byte becomes U+FFFD.

    >>> readable(b"jos^\\x03^\\xe9 2^3".decode(errors="surrogateescape"))
    'josé 2^3'
    """
    return _SHIFTED_LETTER.sub(_shifted_back, printed).encode(errors="surrogateescape").decode(errors="replace")


def _shifted_back(found: Match[str]) -> str:
    shifted = found.group(1) + found.group(2).replace("\n\t", "").replace("^", "")
    return bytes((byte - 64) % 256 for byte in shifted.encode(errors="surrogateescape")).decode(errors="replace")
