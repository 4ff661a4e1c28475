"""Unpacking the code of $NF_RUN, which the hook's script carries, where a job's owner can run it.

It lies in mom_priv, since a job's TMPDIR may not allow programs. It is compiled once for each release, and a running
job keeps the release with which it began.
"""

import os
import sys
from typing import Callable, Dict

PROGRAMS = ("run", "stub", "rsh")
# Without the user's variables (-I) and site-packages (-S), nothing that a job loads can change this Python.
_SHEBANG = "#!{python} -IS\n"
_RUN = """\
import sys
sys.path.insert(0, {folder!r})
from pbs_hooks.mom.run.command import main
main()
"""


def run_code(mom_priv: str, release: str, sources: Callable[[], Dict[str, str]]) -> str:
    """Give the folder that has the `PROGRAMS`, and make it if it is not there."""
    folder = os.path.join(mom_priv, "nodefilter_run", f"{release.strip('_')}_{sys.hexversion:x}")
    if not os.path.isdir(folder):
        earlier_umask = os.umask(0o022)
        try:
            _unpack(folder, sources())
        finally:
            os.umask(earlier_umask)
    return folder


def _unpack(folder: str, sources: Dict[str, str]) -> None:
    import py_compile

    draft = f"{folder}.{os.getpid()}"
    shebang = _SHEBANG.format(python=sys.executable)
    stub = sources["pbs_hooks/mom/run/stub.py"]
    programs = {"run": _RUN.format(folder=folder), "stub": stub, "rsh": stub}
    modules = {name: text for name, text in sources.items() if name.endswith(".py") and "/hook/" not in name}
    for name, text in modules.items():
        _write(f"{draft}/{name}", text, 0o644)
        py_compile.compile(f"{draft}/{name}", dfile=f"{folder}/{name}", doraise=True, optimize=0)
    for name, text in programs.items():
        _write(f"{draft}/{name}", shebang + text, 0o755)
    os.rename(draft, folder)


def _write(path: str, text: str, mode: int) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
    os.chmod(path, mode)
