"""Loading the modules that a hook script carries. `bundle` pastes this in where a launcher imports it."""

import sys
import types

# Annotations are in quotes, so that a plain job does not pay for importing typing.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict


def load(package: str, module: str, sources: "Callable[[], Dict[str, str]]", state_folder: str) -> "Any":
    """Import one of the modules that the script carries. It stays loaded until PBS restarts Python."""
    name = package + "." + module
    if package not in sys.modules:
        files = sources()
        # PBS empties this script's globals after each event, so the importer needs a module of its own.
        importer = types.ModuleType(package)
        exec(compile(files["pbs_hooks/hook/importer.py"], "importer.py", "exec"), vars(importer))  # noqa: S102
        importer.mount(importer, files, state_folder)
    if name not in sys.modules:
        __import__(name)
    return sys.modules[name]
