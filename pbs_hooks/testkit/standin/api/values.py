"""The types of value in the `pbs` module, with the quirks of the real ones."""

import math
import operator
import re
from typing import Any, Callable, Dict, Mapping, Optional, Tuple

from ...errors import NotModelled
from .. import texts

_OWN_VARIABLES = re.compile(
    r"TMPDIR|PBS_(ENVIRONMENT|JOBDIR|JOBID|JOBNAME|NODEFILE|QUEUE"
    r"|O_(HOME|HOST|LANG|LOGNAME|MAIL|PATH|QUEUE|SHELL|SYSTEM|TZ|WORKDIR))"
)


class BadAttributeValueError(Exception):
    """A hook has given an attribute a value that it cannot have."""


class BadAttributeValueTypeError(Exception):
    """A hook has given an attribute a value of the wrong type."""


class BadResourceValueError(Exception):
    """A hook has given a resource a value that it cannot have."""


class BadResourceValueTypeError(Exception):
    """A hook has given a resource a value of the wrong type."""


class UnsetAttributeNameError(Exception):
    """A hook has named an attribute that the object lacks."""


class UnsetResourceNameError(Exception):
    """A hook has named a resource that is not defined."""


class EventIncompatibleError(AttributeError):
    """A hook has asked its event for something that only other events have."""


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["size", object], bool]:
    """Make a method of `size` that compares it with this operator.

    Beside anything but a size or an int, a size is neither equal, above nor below.
    """

    def method(self: "size", other: object) -> bool:
        if not isinstance(other, (size, int)):
            return compare is operator.ne
        return bool(compare(self._bytes, size(other)._bytes))

    return method


class size:
    """An amount of memory or disk, such as `pbs.size("4gb")`."""

    _takes: Tuple[type, ...] = ()

    def __init__(self, value: object) -> None:
        try:
            self._number, self._unit, self._word = texts.size_parts(str(value))
        except ValueError:
            raise TypeError(f"{value}: bad value for _size") from None

    @property
    def _bytes(self) -> int:
        if self._word == "w":
            raise NotModelled("arithmetic on a size in words")
        return int(texts.amount("size", str(self)))

    def _sum(self, other: object, sign: int) -> "size":
        if not isinstance(other, (size, int)):
            raise TypeError(f"unsupported operand types: 'size' and '{type(other).__name__}'")
        power = max(1, min(texts.UNITS.index(self._unit), texts.UNITS.index(size(other)._unit)))
        left, right = (-(-each._bytes >> 10 * power) for each in (self, size(other)))
        if left + sign * right < 0:
            raise ArithmeticError("expression evaluates to negative _size value")
        return size(f"{left + sign * right}{texts.UNITS[power]}b")

    def __add__(self, other: object) -> "size":
        return self._sum(other, 1)

    def __sub__(self, other: object) -> "size":
        return self._sum(other, -1)

    def __repr__(self) -> str:
        return f"{self._number}{self._unit}{self._word}"

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)


def size_to_kbytes(value: size) -> int:
    return -(-value._bytes // 1024)


class duration(int):
    """A number of seconds that prints as it was written."""

    _takes = (int,)
    _text: str

    def __new__(cls, value: object) -> "duration":
        try:
            made = super().__new__(cls, texts.seconds(str(value)))
        except ValueError:
            raise BadResourceValueError(f"input value {value} not of the right format for 'walltime'") from None
        made._text = str(value)
        return made

    def __str__(self) -> str:
        return self._text


def to_bytes(value: object) -> int:
    return size(value)._bytes


class pbs_int(int):
    """The value of an attribute or a resource that is a whole number."""

    _takes = (int, float)


class pbs_float(float):
    """The value of a resource of the type float."""

    _takes = (int, float)


class pbs_str(str):
    """The value of an attribute or a resource that is a string."""

    _takes = (str,)


class pbs_bool:
    """The value of a boolean attribute or resource. It equals only itself, so `== True` is never so."""

    _takes = (bool,)

    def __init__(self, value: object) -> None:
        try:
            self._value = texts.normal("boolean", str(value)) == "True"
        except ValueError:
            raise BadAttributeValueError("input value -1 not of the right format for 'Rerunable'") from None

    def __bool__(self) -> bool:
        return self._value

    def __int__(self) -> int:
        return int(self._value)

    def __repr__(self) -> str:
        return str(int(self))


class Text:
    """A value that prints like a string, but has no string's methods and equals only itself."""

    _takes: Tuple[type, ...] = ()
    _attribute = ""

    def __init__(self, value: object) -> None:
        self._text = str(value)
        if not texts.suits(self._attribute, self._text):
            raise BadAttributeValueError(f"input value {value} not of the right format for '{self._attribute}'")

    def __repr__(self) -> str:
        return self._text


class _Resource(Text):
    def __init__(self, value: object) -> None:
        if not isinstance(value, str):
            raise TypeError(f"argument 3 must be str, not {type(value).__name__}")
        super().__init__(value)
        try:
            texts.normal(type(self).__name__, value)
        except ValueError:
            problem = f"input value {value} not of the right format for '{type(self).__name__}'"
            raise BadResourceValueError(problem) from None


class place(_Resource):
    """The value of `Resource_List.place`."""


class software(_Resource):
    """The value of `Resource_List.software`."""


class select(_Resource):
    """The value of `Resource_List.select`."""

    def increment_chunks(self, increment: Any) -> "select":
        """Return a select in which the count of each chunk specification has grown by `increment`.

        That is a number or a percentage, or a dictionary of those by position. The job's first chunk is spared.
        """
        if not isinstance(increment, (int, str, dict)):
            raise ValueError("bad increment specs")
        grown = []
        for number, (count, fields) in enumerate(texts.chunks(self._text)):
            spared = int(number == 0)
            step = increment.get(number) if isinstance(increment, dict) else increment or None
            grown.append((spared + _grown(count - spared, step), fields))
        return select(texts.select_of(grown))


def _grown(count: int, step: Any) -> int:
    if count <= 0:
        return 0
    if step is None:
        raise ValueError("bad increment specs")
    if str(step).endswith("%"):
        return math.ceil(count * (float(step[:-1]) / 100 + 1))
    return count + int(step)


class hold_types(Text):
    """The value of `Hold_Types`."""

    _attribute = "Hold_Types"

    def __add__(self, other: object) -> "hold_types":
        return hold_types("".join(dict.fromkeys(f"{self}{other}")))

    def __sub__(self, other: object) -> "hold_types":
        return hold_types("".join(letter for letter in str(self) if letter not in str(other)) or "n")


class pbs_env(Dict[str, Any]):
    """A job's Variable_List, or if it is `generic` the environment of a launch hook."""

    _takes: Tuple[type, ...] = ()

    def __init__(self, value: Any, generic: bool = False) -> None:
        super().__init__(texts.variables(value) if isinstance(value, str) else value)
        self._generic = generic

    def __setitem__(self, name: str, value: Any) -> None:
        if _OWN_VARIABLES.fullmatch(name) and not self._generic:
            raise BadAttributeValueError(f"env variable '{name}' is readonly")
        super().__setitem__(name, value)

    def __str__(self) -> str:
        return texts.variable_list(self)


def _text_class(name: str, attribute: str = "", takes: Optional[type] = None) -> type:
    return type(name, (Text,), {"_attribute": attribute, "_takes": (takes,) if takes else ()})


# The classes that differ only in the attribute whose form they check, and in the plain type that they take.
TEXTS: Mapping[str, Any] = {
    each.__name__: each
    for each in (
        _text_class("name", "Job_Name", str),
        _text_class("priority", "Priority", int),
        _text_class("sandbox", "sandbox", str),
        _text_class("checkpoint", "Checkpoint"),
        _text_class("join_path", "Join_Path"),
        _text_class("keep_files", "Keep_Files"),
        _text_class("mail_points", "Mail_Points"),
        _text_class("email_list", "Mail_Users"),
        _text_class("group_list", "group_list"),
        _text_class("range", "array_indices_submitted"),
        *(_text_class(name, takes=str) for name in ("project", "path", "version")),
        *map(_text_class, ("depend", "acl", "args", "exec_host", "path_list", "staging_list", "user_list")),
        *map(_text_class, ("state_count", "route_destinations", "node_group_key", "job_sort_formula")),
    )
}
# The class of a value of each type of resource.
RESOURCE_TYPES: Mapping[str, Any] = {
    "long": pbs_int,
    "float": pbs_float,
    "size": size,
    "time": duration,
    "boolean": pbs_bool,
    "string": pbs_str,
    "string_array": pbs_str,
    "select": select,
    "place": place,
    "software": software,
}


def converted(value: Any, wanted: Any) -> Any:
    """Convert `value` to the class `wanted`. Raise TypeError if PBS does not take its type for that class."""
    if isinstance(value, wanted):
        return value
    if not isinstance(value, wanted._takes):
        raise TypeError(f"must be 'None' or '{wanted.__name__}'")
    return value if value == "" else wanted(value)
