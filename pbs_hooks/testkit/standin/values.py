"""The types of value in the `pbs` module, with the quirks of the real ones."""

import operator
from types import SimpleNamespace
from typing import Any, Callable, List

from ..errors import NotModelled
from . import texts


class BadAttributeValueError(Exception):
    pass


class BadAttributeValueTypeError(Exception):
    pass


class BadResourceValueError(Exception):
    pass


class BadResourceValueTypeError(Exception):
    pass


class UnsetAttributeNameError(Exception):
    pass


class UnsetResourceNameError(Exception):
    pass


class EventIncompatibleError(AttributeError):
    pass


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["size", object], bool]:
    """Beside anything but a size or an int, a size is neither equal, above nor below."""

    def method(self: "size", other: object) -> bool:
        if not isinstance(other, (size, int)):
            return compare is operator.ne
        return bool(compare(self._bytes, size(other)._bytes))

    return method


class size:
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


class Text:
    """Prints like a string, but has no string's methods and equals only itself."""

    def __init__(self, value: object) -> None:
        self._text = str(value)
        try:
            texts.normal(type(self).__name__, self._text)
        except ValueError:
            problem = f"input value {value} not of the right format for '{type(self).__name__}'"
            raise BadResourceValueError(problem) from None

    def __repr__(self) -> str:
        return self._text


class select(Text):
    def increment_chunks(self, _increment: object) -> None:
        raise NotModelled("select.increment_chunks")


class place(Text):
    pass


class depend(Text):
    pass


class hold_types(Text):
    def __init__(self, value: object) -> None:
        if not set(str(value)) <= set("nuosp"):
            raise BadAttributeValueError(f"input value {value} not of the right format for 'Hold_Types'")
        super().__init__(value)


class exec_vnode(Text):
    @property
    def chunks(self) -> List[Any]:
        """One for each vnode, and not for each chunk."""
        return [
            SimpleNamespace(vnode_name=name, chunk_resources={key: _amount(text) for key, text in given.items()})
            for group in texts.exec_chunks(self._text)
            for name, given in group
        ]


def _amount(text: str) -> object:
    return int(text) if text.isdigit() else size(text)


class pbs_bool:
    def __init__(self, value: object) -> None:
        self._value = texts.normal("boolean", str(value)) == "True"

    def __bool__(self) -> bool:
        return self._value

    def __int__(self) -> int:
        return int(self._value)

    def __repr__(self) -> str:
        return str(int(self))


# For each type of resource: the class of a value, and the classes that it can be set to.
RESOURCE_TYPES: Any = {
    "long": (int, (int, float)),
    "float": (float, (int, float)),
    "size": (size, (size,)),
    "time": (duration, (int,)),
    "boolean": (pbs_bool, (pbs_bool, bool)),
    "string": (str, (str,)),
    "string_array": (str, (str,)),
    "select": (select, (Text,)),
    "place": (place, (Text,)),
}
