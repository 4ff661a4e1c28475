"""Building a self-contained hook script: a launcher, and below it the source that it loads."""

import functools
import hashlib
import importlib
import re
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Match, Set, Tuple

from nodefilter import __version__
from nodefilter.errors import Error
from pbs_hooks.hook.importer import PREFIX

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

OUR_PACKAGES = ("nodefilter", "placement", "pbs_hooks")
_LIBRARIES = {"attr": "attrs", "lark": "lark", "sortedcontainers": "sortedcontainers"}
_LEFT_OUT = ("pbs_hooks/cli/", "pbs_hooks/deploy/", "pbs_hooks/testkit/", "lark/tools/", "lark/__pyinstaller/")
_OUR_IMPORT = re.compile(r"^from ((?:pbs_hooks|placement)[\w.]*) import (\([^)]*\)|.*)$", re.MULTILINE)


def all_sources() -> Iterator[Tuple[str, str]]:
    """The path and the text of each module that a hook script may carry."""
    for package in (*OUR_PACKAGES, *_LIBRARIES):
        folder = Path(str(importlib.import_module(package).__file__)).parent
        for path in sorted(folder.rglob("*.py")):
            name = path.relative_to(folder.parent).as_posix()
            if not name.startswith(_LEFT_OUT):
                yield name, path.read_text(encoding="utf-8")


def _licences() -> Iterator[str]:
    for library in _LIBRARIES.values():
        found = metadata.distribution(library)
        texts = [file.read_text("utf-8") for file in found.files or () if file.name.startswith("LICENSE")]
        if not texts:
            raise Error(f"this copy of {library} has no licence file to carry along. Install nodefilter with pip.")
        yield from ["", f"{library} {found.version}", "", *texts[0].splitlines()]


def _literal(text: str) -> str:
    """A string literal that still reads like the source in it."""
    escaped = text.replace("\\", "\\\\").replace("'''", "\\'\\'\\'").encode("ascii", "backslashreplace").decode()
    return f"'''\\\n{escaped}\n'''"


def _with_imports_pasted(launcher: str, sources: Dict[str, str], done: Set[str]) -> str:
    """A launcher runs before anything of ours can be imported. It gets constants by value, and other modules whole.

    `done` has the modules that are pasted already.
    """

    def pasted(statement: Match[str]) -> str:
        module = statement.group(1)
        names = re.findall(r"\w+", statement.group(2))
        if not all(map(str.isupper, names)):
            is_new = module not in done
            done.add(module)
            return _with_imports_pasted(sources[module.replace(".", "/") + ".py"], sources, done) if is_new else ""
        values = vars(importlib.import_module(module))
        return "\n".join(f"{name} = {values[name]!r}" for name in names)

    return _OUR_IMPORT.sub(pasted, launcher)


def build_script(launcher: str, sources: Dict[str, str], notes: List[str], more: str = "") -> str:
    """Build a hook script from a launcher and the `sources` that it is to carry. The `notes` go at its top."""
    every = dict(all_sources())
    top = _with_imports_pasted(every[launcher], every, set())
    entries = "".join(f"        {name!r}: {_literal(text)},\n" for name, text in sources.items())
    package = PREFIX + hashlib.sha256(entries.encode()).hexdigest()[:12]
    notes = [f"nodefilter {__version__}, written by `nodefilter bundle`. Do not edit.", *notes]
    header = "".join(f"# {line}".rstrip() + "\n" for line in notes).encode("ascii", "replace").decode()
    return (
        f"{header}\n{top}\n\n"
        f"def sources():\n    return {{\n{entries}    }}\n\n\n"
        f"import pbs\n\nlaunch(pbs, {package!r}, sources{more})\n"
    )


@functools.lru_cache(maxsize=None)
def hook_script() -> str:
    """Build the script of the server's hooks.

    One script serves every event in the server, so that the hooks also share one loaded copy of the code.
    """
    sources = {name: text for name, text in all_sources() if not name.startswith("pbs_hooks/mom/")}
    notes = ["Below the launcher stands the source of nodefilter and of these libraries:", *_licences()]
    return build_script("pbs_hooks/hook/launcher.py", sources, notes)
