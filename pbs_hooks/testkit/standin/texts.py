"""How PBS reads and writes values, selects and exec_vnodes. None of this is shared with the hooks under test."""

import re
from typing import Dict, List, Mapping, Tuple

_SIZE = re.compile(r"\+?([0-9]+)([kmgtp]?)([bw]?)", re.IGNORECASE)
_TIME = re.compile(r"(?:(?:([0-9]+):)?([0-9]{1,2}):)?([0-9]+)(?:\.[0-9]*)?")
_PLACE = re.compile(r"free|pack|scatter|vscatter|excl|exclhost|shared|group=[\w-]+", re.IGNORECASE)
_PIECE = r"""(?:"[^"]*"|'[^']*'|[^%s])+"""
_FIELD = re.compile(r"\s*([\w-]+)\s*=\s*(.+)", re.DOTALL)
_BOOLEANS = {**dict.fromkeys(("true", "t", "y", "1"), "True"), **dict.fromkeys(("false", "f", "n", "0"), "False")}
_VARIABLE = re.compile(r"(?:\\.|[^,])+", re.DOTALL)
_NAME = r"[A-Za-z0-9_.+-]{1,236}"
_LIST = r"[^,\s]+(?:,\s*[^,\s]+)*"
# What PBS takes as the value of these attributes of a job or a reservation.
_FORMS = {
    "Job_Name": _NAME,
    "Reserve_Name": _NAME,
    "Checkpoint": r"[nsucw]|[cw]=[0-9]+",
    "Hold_Types": r"n|[uosp]+",
    "Join_Path": r"oe|eo|n",
    "Keep_Files": r"n|[oed]+",
    "Remove_Files": r"n|[oe]+",
    "Mail_Points": r"n|j?[abec][abecj]*",
    "Mail_Users": _LIST,
    "group_list": _LIST,
    "run_count": r"[0-9]+",
    "sandbox": r"(?i)home|o_workdir|private",
    "tolerate_node_failures": r"all|job_start|none",
    "array_indices_submitted": r"[0-9]+-[0-9]+(?::[1-9][0-9]*)?(?:%[0-9]+)?",
    **dict.fromkeys(("stagein", "stageout"), r"[^@,]+@[^:,]+:[^,]+(?:,[^@,]+@[^:,]+:[^,]+)*"),
    "User_List": _LIST,
}
UNITS = ("", "k", "m", "g", "t", "p")

Fields = List[Tuple[str, str]]
# A vnode, with what it gives to a chunk.
Share = Tuple[str, Dict[str, str]]


def size_parts(text: str) -> Tuple[int, str, str]:
    """Split a size into its number, its prefix, and `b` or `w`."""
    found = _SIZE.fullmatch(text)
    if not found:
        raise ValueError(text)
    return int(found.group(1)), found.group(2).lower(), found.group(3).lower() or "b"


def seconds(text: str) -> int:
    """Read a duration such as `01:30:00`."""
    found = _TIME.fullmatch(text)
    if not found:
        raise ValueError(text)
    hours, minutes, rest = map(int, found.groups("0"))
    return hours * 3600 + minutes * 60 + rest


def amount(kind: str, text: str) -> float:
    """Read the value of a resource of this type as a number."""
    if kind == "size":
        number, unit, word = size_parts(text)
        return (number << 10 * UNITS.index(unit)) * (8 if word == "w" else 1)
    return seconds(text) if kind == "time" else float(text)


def written(kind: str, number: float) -> str:
    """Write a number as the value of a resource of this type."""
    if kind == "time":
        return f"{int(number) // 3600:02}:{int(number) // 60 % 60:02}:{int(number) % 60:02}"
    return f"{-int(-number // 1024)}kb" if kind == "size" else f"{number:.15g}"


def normal(kind: str, text: str) -> str:
    """Return a value of this type as the server stores it. Raise ValueError if the text is not of that type."""
    if kind == "size":
        return "{}{}{}".format(*size_parts(text))
    if kind in ("time", "float"):
        return written(kind, amount(kind, text))
    if kind == "select":
        chunks(text)
    if (kind == "boolean" and text.lower() not in _BOOLEANS) or (
        kind == "place" and not all(map(_PLACE.fullmatch, text.split(":")))
    ):
        raise ValueError(text)
    return str(int(text)) if kind == "long" else _BOOLEANS[text.lower()] if kind == "boolean" else text


def chunks(select: str) -> List[Tuple[int, Fields]]:
    """Split a select into the count and the fields of each chunk specification. Raise ValueError if it is malformed."""
    found = []
    for text in re.findall(_PIECE % "+", select):
        pieces = re.findall(_PIECE % ":", text)
        count = int(pieces.pop(0)) if pieces and pieces[0].strip().isdigit() else 1
        fields = [field for field in map(_FIELD.fullmatch, pieces) if field]
        if len(fields) < len(pieces):
            raise ValueError(text)
        found.append((count, [(field.group(1), field.group(2)) for field in fields]))
    return found


def select_of(specifications: List[Tuple[int, Fields]]) -> str:
    """Write a select from the count and the fields of each chunk."""
    return "+".join(":".join([str(count), *map("=".join, fields)]) for count, fields in specifications)


def exec_chunk_texts(exec_vnode: str) -> List[str]:
    """Split an `exec_vnode` into the text of each chunk."""
    return re.findall(r"\([^()]*\)|[^()+]+", exec_vnode)


def exec_chunks(exec_vnode: str) -> List[List[Share]]:
    """Split an `exec_vnode` into chunks, and each of those into its vnodes' shares."""
    groups = (text.strip("()").split("+") for text in exec_chunk_texts(exec_vnode))
    return [[_share(*piece.split(":")) for piece in group] for group in groups]


def _share(vnode: str, *fields: str) -> Share:
    return vnode, {key: value for key, _, value in (field.partition("=") for field in fields)}


def vnodes_of(exec_vnode: str) -> List[str]:
    """List the vnodes of an `exec_vnode`, each once."""
    return list(dict.fromkeys(vnode for group in exec_chunks(exec_vnode) for vnode, _ in group))


def suits(attribute: str, text: str) -> bool:
    """Say whether PBS takes this text as a value of the attribute."""
    if attribute == "Priority":
        return bool(re.fullmatch(r"[-+]?[0-9]+", text)) and -1024 <= int(text) <= 1023
    return attribute not in _FORMS or bool(re.fullmatch(_FORMS[attribute], text))


def variables(variable_list: str) -> Dict[str, str]:
    """Split a `Variable_List` into the value of each variable, by its name.

    The values keep the backslashes that protect their commas and quotes.
    """
    pairs = (text.partition("=") for text in _VARIABLE.findall(variable_list))
    return {name: value for name, equals, value in pairs if equals}


def variable_list(values: Mapping[str, object]) -> str:
    """Write a `Variable_List`, without the variables that are None."""
    return ",".join(f"{name}={value}" for name, value in values.items() if value is not None)


def escaped(value: str) -> str:
    """Escape a value for a `Variable_List`."""
    return re.sub(r"""([,'"\\])""", r"\\\1", value)


def unescaped(value: str) -> str:
    """Take the escapes out of a value in a `Variable_List`."""
    return re.sub(r"""\\([,'"\\])""", r"\1", value)


def indices(array_range: str) -> range:
    """Return the indices of an array's range such as 1-9:2. The empty text has no indices."""
    if not array_range:
        return range(0)
    first, last, *step = map(int, re.split("[-:]", array_range))
    return range(first, last + 1, *step)
