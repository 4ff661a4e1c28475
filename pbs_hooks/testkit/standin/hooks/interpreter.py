"""PBS's embedded Python, inside this one: a hook sees the standard library and what hooks have loaded, and no more."""

import contextlib
import functools
import sys
import sysconfig
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from types import CodeType
from typing import Any, Callable, ContextManager, Dict, Iterator, List, Mapping, Set

SCRIPT_NAME = "<embedded code object>"
_STANDARD = sysconfig.get_paths()["stdlib"]
_INSTALLED = ("site-packages", "dist-packages")
_STANDARD_NAMES: Set[str] = set()
_OTHER_NAMES: Set[str] = set()


def _in_standard_library(path: str) -> bool:
    return path.startswith(_STANDARD) and not any(folder in path for folder in _INSTALLED)


def _is_standard(name: str) -> bool:
    top = name.partition(".")[0]
    return top in sys.builtin_module_names or _in_standard_library(getattr(sys.modules.get(top), "__file__", "") or "")


def _take_others() -> Dict[str, Any]:
    """Take the modules that are not the standard library's out of `sys.modules`, and return them.

    This runs twice for each event, over a thousand modules, so it remembers which names are which.
    """
    names = sys.modules.keys() - _STANDARD_NAMES
    for name in names - _OTHER_NAMES:
        (_STANDARD_NAMES if _is_standard(name) else _OTHER_NAMES).add(name)
    names -= _STANDARD_NAMES
    return dict(zip(names, map(sys.modules.pop, names)))


@functools.lru_cache(maxsize=16)
def compiled(script: bytes) -> CodeType:
    """Compile a hook's script as PBS does, without its assertions and docstrings."""
    return compile(script, SCRIPT_NAME, "exec", dont_inherit=True, optimize=2)


class _Loaded:
    """What one life of the interpreter has imported, and where it looks for more."""

    def __init__(self) -> None:
        self.modules: Dict[str, Any] = {}
        self.path = list(filter(_in_standard_library, sys.path))
        self.finders: List[Any] = [BuiltinImporter, FrozenImporter, PathFinder]


class Interpreter:
    """The modules and the path of one of PBS's embedded Pythons."""

    def __init__(self) -> None:
        self._is_entered = False
        self._loaded = _Loaded()

    def restart(self) -> None:
        self._loaded = _Loaded()

    def fork(self) -> Callable[[], ContextManager[None]]:
        """Return what a child enters whenever it runs, to have this interpreter's modules and path.

        A later restart of the interpreter does not reach the child.
        """
        return functools.partial(self._isolated, self._loaded)

    def run(self, script: bytes, modules: Mapping[str, Any]) -> None:
        """Run a hook's script, which can import `modules`.

        Raise what the script raises, except for the SystemExit of `accept` and `reject`.
        """
        scope: Dict[str, Any] = {}
        with self._isolated(self._loaded), contextlib.suppress(SystemExit):
            outer = {name: sys.modules.get(name, module) for name, module in modules.items()}
            sys.modules.update(modules)
            try:
                exec(compiled(script), scope)  # noqa: S102 (running hook scripts is the point)
            finally:
                scope.clear()  # As PBS does.
                sys.modules.update(outer)

    @contextlib.contextmanager
    def _isolated(self, loaded: _Loaded) -> Iterator[None]:
        if self._is_entered:  # This is a periodic hook's child, or an event that it has set off.
            yield
            return
        modules = _take_others()
        path = sys.path
        finders = sys.meta_path
        sys.modules.update(loaded.modules)
        sys.path = loaded.path
        sys.meta_path = loaded.finders
        self._is_entered = True
        try:
            yield
        finally:
            self._is_entered = False
            loaded.modules = _take_others()
            loaded.path = sys.path
            loaded.finders = sys.meta_path
            sys.modules.update(modules)
            sys.path = path
            sys.meta_path = finders


# As on a real server, it outlives each test.
SHARED = Interpreter()
