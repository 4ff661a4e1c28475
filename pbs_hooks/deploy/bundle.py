"""Building the self-contained hook script, and the qmgr script that installs it."""

import functools
import hashlib
import importlib
import sys
from pathlib import Path
from typing import Dict, Iterator, List, Tuple

import attr

from nodefilter import __version__
from nodefilter.errors import Error
from pbs_hooks.config import Config, Confinement, Switch
from pbs_hooks.hook.importer import PREFIX
from pbs_hooks.names import HOOKS, LAUNCH_HOOK, MOM_HOOKS, REPORT_HOOK, RESOURCES
from placement.request.terms import TAG_KEY

if sys.version_info >= (3, 8):
    from importlib import metadata
else:
    import importlib_metadata as metadata

CONFIG_FILE = "nodefilter.json"
QMGR_FILE = "install.qmgr"

_LIBRARIES = {"attr": "attrs", "lark": "lark", "sortedcontainers": "sortedcontainers"}
_OURS = ("nodefilter", "placement", "pbs_hooks")
_ON_MOMS = (
    "pbs_hooks/mom/",
    "pbs_hooks/hook/importer.py",
    "nodefilter/errors.py",
    "nodefilter/values.py",
    "placement/request/exec_vnode.py",
    "placement/request/select_text.py",
    "placement/vnodes/folding.py",
)
# A launcher runs before anything of ours can be imported. So each of these lines is replaced by its module.
_PASTED = {
    "from .loader import load": "pbs_hooks/hook/loader.py",
    "from pbs_hooks.hook.loader import load": "pbs_hooks/hook/loader.py",
    "from placement.request.select_text import keys_in": "placement/request/select_text.py",
}
_PACKAGES_ON_MOMS = (*_OURS, "placement/request", "placement/vnodes")
_LEFT_OUT = ("pbs_hooks/cli/", "pbs_hooks/deploy/", "pbs_hooks/testkit/", "lark/tools/", "lark/__pyinstaller/")


def _sources() -> Iterator[Tuple[str, str]]:
    for package in (*_OURS, *_LIBRARIES):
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


def _with_imports_pasted(launcher: str, sources: Dict[str, str]) -> str:
    for line, path in _PASTED.items():
        launcher = launcher.replace(f"\n{line}\n", f"\n{sources[path]}\n")
    return launcher


def _script(launcher: str, sources: Dict[str, str], notes: List[str], more: str = "") -> str:
    every = dict(_sources())
    top = _with_imports_pasted(every[launcher], every)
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
    """One script serves every event in the server, so that the hooks also share one loaded copy of the code."""
    sources = {name: text for name, text in _sources() if not name.startswith("pbs_hooks/mom/")}
    notes = ["Below the launcher stands the source of nodefilter and of these libraries:", *_licences()]
    return _script("pbs_hooks/hook/launcher.py", sources, notes)


@functools.lru_cache(maxsize=None)
def mom_script(environment: Switch, confinement: Confinement) -> str:
    """The packages are empty here, as their own `__init__` would load the parser."""
    sources = {name: text for name, text in _sources() if name.startswith(_ON_MOMS) and "launcher" not in name}
    sources.update({f"{name}/__init__.py": "" for name in _PACKAGES_ON_MOMS})
    config = {"environment": attr.asdict(environment), "confinement": attr.asdict(confinement)}
    return _script("pbs_hooks/mom/launcher.py", sources, [], f", {config!r}")


def script_of(hook: str, config: Config) -> str:
    return mom_script(config.environment, config.confinement) if hook in MOM_HOOKS else hook_script()


def wanted_hooks(config: Config) -> List[str]:
    on = {LAUNCH_HOOK: config.environment.enabled or config.confinement.enabled, REPORT_HOOK: config.report.enabled}
    return [*(name for name in MOM_HOOKS if on[name]), *HOOKS]


def create_resource(name: str) -> str:
    kind, flag = RESOURCES[name]
    return f"create resource {name} type={kind}" + (f",flag={flag}" if flag else "")


def hook_attributes(name: str, config: Config) -> Dict[str, str]:
    attributes = dict({**HOOKS, **MOM_HOOKS}[name])
    if name == LAUNCH_HOOK and config.confinement.enabled:
        attributes["event"] += ",execjob_attach"
    return {**attributes, "enabled": "true"}


def hook_commands(name: str, config: Config, existing: Dict[str, Dict[str, str]], folder: Path) -> List[str]:
    """Creates or upgrades one hook. A new one stays off until it has its script and config."""
    wanted = hook_attributes(name, config)
    lines = []
    if name not in existing:
        lines.append(f"create hook {name} enabled=false")
    # The script goes first, as an earlier release would refuse a key that it does not know.
    lines.append(f"import hook {name} application/x-python default {folder / (name + '.py')}")
    if name not in MOM_HOOKS:
        lines.append(f"import hook {name} application/x-config default {folder / CONFIG_FILE}")
    for key, value in wanted.items():
        is_the_admins = key == "order" and name in existing
        if existing.get(name, {}).get(key) != value and not is_the_admins:
            lines.append(f'set hook {name} {key} = "{value}"')
    return lines


def qmgr_script(config: Config) -> str:
    lines = [
        f"# Installs nodefilter {__version__} on a server that does not have it. As root, in this folder:",
        f"#     qmgr < {QMGR_FILE}",
        f"# Then add {TAG_KEY} to the resources: line of each scheduler's sched_config, and send it SIGHUP.",
        "",
        "# The tag and the marks, what a job stores, its job-wide options, and the words at which qsub cuts a filter.",
        *map(create_resource, RESOURCES),
    ]
    for name in wanted_hooks(config):
        lines += ["", *hook_commands(name, config, {}, Path())]
    return "".join(line + "\n" for line in lines)


def write_bundle(folder: Path, config: Config) -> List[Path]:
    files = {
        **{f"{name}.py": script_of(name, config) for name in wanted_hooks(config)},
        CONFIG_FILE: config.to_json(),
        QMGR_FILE: qmgr_script(config),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]
