"""How PTL's `expect`, `filter` and `counter` compare what is wanted with what the server shows."""

import operator
import re
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

from ..errors import NotModelled
from ..standin import texts
from . import constants

Shown = Mapping[str, str]
# For each attribute, an operator and a value.
Wanted = Dict[str, Tuple[str, Any]]

_ORDERS = {constants.LT: operator.lt, constants.LE: operator.le, constants.GT: operator.gt, constants.GE: operator.ge}
# A key such as job_state=R stands for the number of objects of which that is so.
_COUNTED = re.compile(r"([\w.]+)(=|!=|<=|>=|<|>)(.*)")


def wanted_of(attrib: Any, op: str) -> Wanted:
    """Turn PTL's `attrib` argument into an operator and a value for each attribute.

    A name without a value only has to be set, or with UNSET has to be unset.
    """
    if isinstance(attrib, Mapping):
        return {key: value if isinstance(value, tuple) else (op, value) for key, value in attrib.items()}
    names = attrib.split(",") if isinstance(attrib, str) else attrib or ()
    return dict.fromkeys(names, (constants.UNSET if op == constants.UNSET else constants.SET, None))


def _value(text: str) -> Any:
    """Convert a text to the value by which it is compared. Numbers, sizes and durations compare by their amounts."""
    if text.lower() in ("true", "false"):
        return text.lower()
    for kind in ("float", "size", "time"):
        try:
            return texts.amount(kind, text)
        except ValueError:
            continue
    return text


def holds(op: str, wanted: object, got: Optional[str]) -> bool:
    """Say whether a value that the server shows passes one of PTL's comparisons."""
    if op in (constants.SET, constants.UNSET):
        return (got is None) == (op == constants.UNSET)
    if got is None:
        return False
    if op == constants.MATCH:
        return str(wanted) in got
    if op == constants.MATCH_RE:
        return re.search(str(wanted), got) is not None
    left, right = _value(got), _value(str(wanted))
    if op in (constants.EQ, constants.NE):
        return bool(left == right or got == str(wanted)) == (op == constants.EQ)
    return type(left) is type(right) and bool(_ORDERS[op](left, right))


def count(key: str, objects: Sequence[Shown]) -> Optional[int]:
    """Count the objects that meet a key such as `job_state=R`. Any other key gives None."""
    found = _COUNTED.fullmatch(key)
    if not found:
        return None
    name, op, value = found.groups()
    return sum(holds(constants.EQ if op == "=" else op, value, each.get(name)) for each in objects)


def names_in(wanted: Wanted) -> List[str]:
    """List the attributes that the keys name, without their comparisons."""
    return [re.split("[=!<>]", key)[0] for key in wanted]


def checks(wanted: Wanted, objects: Sequence[Shown], counting: bool) -> Iterator[Optional[str]]:
    """Yield the result of each comparison, which is None if it holds, and otherwise a text that says what is wrong."""
    for key, (op, value) in wanted.items():
        number = count(key, objects)
        if number is not None:
            yield None if holds(op, value, str(number)) else f"{key}: wanted a count {op} {value}, got {number}"
            continue
        if counting:
            raise NotModelled(f"count=True for {key}, which is not of the form job_state=R")
        if not objects:
            yield None if op == constants.UNSET else f"{key}: wanted {op} {value}, got no such object"
        for each in objects:
            got = each.get(key)
            yield None if holds(op, value, got) else f"{each['id']} {key}: wanted {op} {value}, got {got!r}"


def grouped(wanted: Wanted, objects: Sequence[Shown], all_of: bool) -> Dict[str, List[str]]:
    """Return the names of the objects that match, under keys such as job_state=R."""
    groups: Dict[str, List[str]] = {}
    for each in objects:
        met = [key for key, (op, value) in wanted.items() if holds(op, value, each.get(key))]
        for key in met if len(met) == len(wanted) or not all_of else ():
            op, value = wanted[key]
            label = f"{key}={each[key]}" if op in (constants.SET, constants.EQ) else f"{key}{op}{value}"
            groups.setdefault(label, []).append(each["id"])
    return groups
