"""Imports the modules that a hook script carries.

All hooks share one interpreter, so ours live under a package name of their own. `sys.path` is untouched,
and another hook's `import attr` never meets our copy. The launcher runs this file before anything can be
imported, so it uses nothing of ours.
"""

import builtins
import marshal
import os
import sys
import zlib
from importlib.machinery import ModuleSpec
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Optional, Sequence

PREFIX = "_nodefilter_"


class Importer:
    """A finder and loader of the modules whose source a hook script carries."""

    def __init__(self, package: str, files: "Dict[str, str]", state_folder: str) -> None:
        self.package = package
        self._files = files
        self._state_folder = state_folder
        self._carried = {path.partition("/")[0] for path in files}
        self._builtins = {**vars(builtins), "__import__": self._import}

    def find_spec(self, name: str, _path: "Any" = None, _target: "Any" = None) -> "Optional[ModuleSpec]":
        package, _, inner = name.partition(".")
        stem = inner.replace(".", "/")
        loader: Any = self
        for path in (f"{stem}/__init__.py", f"{stem}.py"):
            if package == self.package and path in self._files:
                return ModuleSpec(name, loader, origin=path, is_package=path.endswith("/__init__.py"))
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        module.__builtins__ = self._builtins
        exec(self._code(module.__spec__.origin), vars(module))  # noqa: S102 (the bundle's own source)

    def _import(
        self, name: str, globals: "Any" = None, locals: "Any" = None, fromlist: "Sequence[str]" = (), level: int = 0
    ) -> "Any":
        top = name.partition(".")[0]
        if level or top not in self._carried:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self.package}.{top}"]

    def _code(self, path: str) -> "Any":
        return self.kept(path, lambda: compile(self._files[path], f"<nodefilter>/{path}", "exec", dont_inherit=True))

    def kept(self, name: str, build: "Callable[[], Any]") -> "Any":
        """Give what `build` makes, from a cache in the state folder if it is there.

        The server restarts Python every so often, and building this again each time would stall it.
        """
        folder = os.path.join(self._state_folder, "code")
        python = f"{sys.hexversion:x}-{sys.flags.optimize}"
        cached = os.path.join(folder, f"{self.package}-{python}-{name.replace('/', '.')}")
        # Not contextlib.suppress: every task's launch would pay for importing it.
        try:
            with open(cached, "rb") as stored:
                content = stored.read()
            if content[:4] == _checksum(content[4:]):
                return marshal.loads(content[4:])
        except (OSError, EOFError, ValueError, TypeError):
            pass
        built = build()
        try:
            # Not the state folder too: a periodic child that starts as nodefilter is removed would bring that back.
            if not os.path.isdir(folder):
                os.mkdir(folder, mode=0o700)
            with open(f"{cached}.{os.getpid()}", "wb") as draft:
                content = marshal.dumps(built)
                draft.write(_checksum(content) + content)
            os.replace(draft.name, cached)
        except OSError:
            pass
        return built


def _checksum(content: bytes) -> bytes:
    """Damaged bytecode could crash the server."""
    return zlib.crc32(content).to_bytes(4, "big")


def mount(package: ModuleType, files: "Dict[str, str]", state_folder: str) -> None:
    """Make `package` the root of `files`, in place of any other release's."""
    for name in [name for name in sys.modules if name.startswith(PREFIX)]:
        del sys.modules[name]
    others = [finder for finder in sys.meta_path if not type(finder).__module__.startswith(PREFIX)]
    sys.meta_path[:] = [Importer(package.__name__, files, state_folder), *others]
    package.__path__ = []
    sys.modules[package.__name__] = package
