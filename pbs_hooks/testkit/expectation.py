"""Comparing what `expect` wants with what the server shows."""

import re
from typing import Iterator, Mapping, Optional

EQ = "=="
NE = "!="
MATCH_RE = "matching"
SET = "set"
UNSET = "unset"


def _holds(operator: str, wanted: object, got: Optional[str]) -> bool:
    if operator in (SET, UNSET):
        return (got is None) == (operator == UNSET)
    if operator == MATCH_RE:
        return got is not None and re.search(str(wanted), got) is not None
    if operator not in (EQ, NE):
        raise ValueError(f"{operator!r} is no operator. Use EQ, NE, MATCH_RE, SET or UNSET.")
    return (got == str(wanted)) == (operator == EQ)


def differences(wanted: Mapping[str, object], operator: str, got: Mapping[str, str]) -> Iterator[str]:
    """Yield a line for each attribute that is not as wanted, which says what was wanted and what was found.

    A wanted value may be a pair of its own operator and the value.
    """
    for name, each in wanted.items():
        own, value = each if isinstance(each, tuple) else (operator, each)
        if not _holds(own, value, got.get(name)):
            shown = own if own in (SET, UNSET) else f"{'' if own == EQ else own + ' '}{str(value)!r}"
            yield f"{name}: wanted {shown}, got {repr(got[name]) if name in got else 'nothing'}"
