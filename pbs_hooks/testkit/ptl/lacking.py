"""What PTL has and this layer lacks raises NotModelled, so that the test is skipped and does not fail."""

import functools
import inspect
from typing import Any, Callable, NoReturn, TypeVar, cast

from ..errors import NotModelled

T = TypeVar("T", bound=Callable[..., Any])

# These only steer PTL's own logging and how it gets to be root.
_IMMATERIAL = ("level", "logerr", "sudo", "expect", "msg", "as_script", "n")


class _PartialClass(type):
    def __getattr__(cls, name: str) -> Any:
        raise _missing(cls, name)


def _missing(owner: type, name: str) -> Exception:
    """pytest looks at everything in a test's module and class."""
    is_probe = name.startswith(("_", "pytest"))
    return AttributeError(name) if is_probe else NotModelled(f"PTL's {owner.__name__}.{name}")


class Partial(metaclass=_PartialClass):
    """A part of PTL of which only some methods are here."""

    def __getattr__(self, name: str) -> Any:
        raise _missing(type(self), name)


class Absent:
    """Stands for something that can be imported, but not used."""

    __test__ = False

    def __init__(self, what: str) -> None:
        self._what = what

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise NotModelled(self._what)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith(("_", "pytest")) else NotModelled(self._what)

    __getitem__ = __call__


def lenient(method: T) -> T:
    """The method then also takes PTL's other keywords, as long as they ask for nothing."""
    own = inspect.signature(method).parameters

    @functools.wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        for name, value in keywords.items():
            if name not in own and name not in _IMMATERIAL and value:
                raise NotModelled(f"{name}={value!r} in PTL's {method.__name__}")
        return method(*arguments, **{name: value for name, value in keywords.items() if name in own})

    return cast(T, call)
