"""What PTL has and this layer lacks raises NotModelled, so that the test is skipped and does not fail."""

import functools
import inspect
import unittest
from typing import Any, Callable, TypeVar, cast

from ..errors import NotModelled

T = TypeVar("T", bound=Callable[..., Any])

# These only steer PTL's own logging and how it gets to be root.
_IMMATERIAL = ("level", "logerr", "sudo", "expect", "msg", "as_script", "n")


class _PartialClass(type):
    def __getattr__(cls, name: str) -> Any:
        raise _missing(cls, name)


def _missing(owner: type, name: str) -> Exception:
    """Return the exception for an attribute that one of PTL's classes lacks here, which is usually NotModelled.

    pytest looks at everything in a test's module and class, so the names that it may probe get an AttributeError.
    """
    is_probe = name.startswith(("_", "pytest"))
    return AttributeError(name) if is_probe else NotModelled(f"PTL's {owner.__name__}.{name}")


class Partial(metaclass=_PartialClass):
    """A part of PTL of which only some methods are here."""

    def __getattr__(self, name: str) -> Any:
        raise _missing(type(self), name)


class Absent:
    """Stands for something that can be imported, but not used.

    While a file `is_being_imported`, any use gives another, so that only the tests that use it in turn are skipped.
    """

    __test__ = False
    is_being_imported = False

    def __init__(self, what: str) -> None:
        self._what = what

    def _used(self, *_: object, **__: object) -> Any:
        if Absent.is_being_imported:
            return self
        raise NotModelled(self._what)

    __getitem__ = __add__ = __radd__ = _used

    def __call__(self, *arguments: Any, **_: object) -> Any:
        is_decorator = len(arguments) == 1 and (inspect.isfunction(arguments[0]) or inspect.isclass(arguments[0]))
        if is_decorator and Absent.is_being_imported:
            return unittest.skip(f"not modelled: {self._what}")(arguments[0])
        return self._used()

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return self._used()

    def __str__(self) -> str:
        """Raise NotModelled, since no test could tell that a text from here is not the one that PTL would give."""
        raise NotModelled(self._what)


def lenient(method: T) -> T:
    """Wrap a method so that it also takes PTL's other keywords, as long as they ask for nothing."""
    own = inspect.signature(method).parameters

    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        for name, value in keywords.items():
            if name not in own and name not in _IMMATERIAL and value:
                raise NotModelled(f"{name}={value!r} in PTL's {method.__name__}")
        return method(*arguments, **{name: value for name, value in keywords.items() if name in own})

    return cast(T, call)
