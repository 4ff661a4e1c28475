"""The hook scripts as files, and the qmgr script that installs them."""

from pathlib import Path
from typing import Dict, List

from nodefilter import __version__
from pbs_hooks.config import Config
from pbs_hooks.names import HOOKS, RESOURCES
from placement.request.terms import TAG_KEY

from .mom_hooks import MOM_HOOKS, mom_script, wanted_mom_hooks
from .script import hook_script

CONFIG_FILE = "nodefilter.json"
QMGR_FILE = "install.qmgr"


def script_of(hook: str, config: Config) -> str:
    return mom_script(config) if hook in MOM_HOOKS else hook_script()


def wanted_hooks(config: Config) -> List[str]:
    return [*wanted_mom_hooks(config), *HOOKS]


def create_resource(name: str) -> str:
    kind, flag = RESOURCES[name]
    return f"create resource {name} type={kind}" + (f",flag={flag}" if flag else "")


def hook_attributes(name: str, config: Config) -> Dict[str, str]:
    attributes = {**HOOKS, **wanted_mom_hooks(config)}[name]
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
