"""PBS's embedded Python, inside this one: a hook sees the standard library and what hooks have loaded, and no more."""

import contextlib
import functools
import sys
import sysconfig
from importlib.machinery import BuiltinImporter, FrozenImporter, PathFinder
from types import CodeType
from typing import Any, Dict, Iterator, List

_STANDARD = sysconfig.get_paths()["stdlib"]
_INSTALLED = ("site-packages", "dist-packages")


def _in_standard_library(path: str) -> bool:
    return path.startswith(_STANDARD) and not any(folder in path for folder in _INSTALLED)


@functools.lru_cache(maxsize=None)
def _is_standard(name: str) -> bool:
    top = name.partition(".")[0]
    return top in sys.builtin_module_names or _in_standard_library(getattr(sys.modules.get(top), "__file__", "") or "")


def _take_others() -> Dict[str, Any]:
    return {name: sys.modules.pop(name) for name in [name for name in sys.modules if not _is_standard(name)]}


@functools.lru_cache(maxsize=16)
def _compiled(script: bytes) -> CodeType:
    return compile(script, "<embedded code object>", "exec", dont_inherit=True, optimize=2)


class Interpreter:
    def __init__(self) -> None:
        self._depth = 0
        self.restart()

    def restart(self) -> None:
        self._modules: Dict[str, Any] = {}
        self._path = list(filter(_in_standard_library, sys.path))
        self._finders: List[Any] = [BuiltinImporter, FrozenImporter, PathFinder]

    @property
    def busy(self) -> bool:
        return self._depth > 0

    def run(self, script: bytes, pbs: Any) -> None:
        """Raises what the script raises, except for the SystemExit of `accept` and `reject`."""
        scope: Dict[str, Any] = {}
        with self._isolated(), contextlib.suppress(SystemExit):
            outer, sys.modules["pbs"] = sys.modules.get("pbs", pbs), pbs
            self._depth += 1
            try:
                exec(_compiled(script), scope)  # noqa: S102 (running hook scripts is the point)
            finally:
                self._depth -= 1
                scope.clear()  # As PBS does.
                sys.modules["pbs"] = outer

    @contextlib.contextmanager
    def _isolated(self) -> Iterator[None]:
        if self.busy:  # A periodic hook's command has set off another event.
            yield
            return
        modules, path, finders = _take_others(), sys.path, sys.meta_path
        sys.modules.update(self._modules)
        sys.path, sys.meta_path = self._path, self._finders
        try:
            yield
        finally:
            self._modules, self._path, self._finders = _take_others(), sys.path, sys.meta_path
            sys.modules.update(modules)
            sys.path, sys.meta_path = path, finders


# As on a real server, it outlives each test.
SHARED = Interpreter()
