"""The hook scripts as files, and the qmgr commands that install them.

The commands come in an order that is safe to stop at: our own resources, the hooks with the guard first, and only then
the job-wide options. Until such an option is defined, PBS itself refuses a job that has it.
"""

from pathlib import Path
from typing import Dict, Iterable, Iterator, List

from nodefilter import Error, __version__
from pbs_hooks.config import Config
from pbs_hooks.names import HOOKS, RESOURCES
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.server.run_wait import PBS_DEFAULT, RUN_WAIT, run_wait_commands
from placement.request.terms import TAG_KEY

from .mom_hooks import MOM_HOOKS, mom_script, wanted_mom_hooks
from .script import hook_script

CONFIG_FILE = "nodefilter.json"
QMGR_FILE = "install.qmgr"
_PBS_ORDER = "1"
READ_ONLY = [name for name, (_, flag) in RESOURCES.items() if "r" in flag]
OPTIONS = [name for name in RESOURCES if name not in READ_ONLY]

_INSTRUCTIONS = f"""\
# Installs nodefilter {__version__} on a server that does not have it. As root, in this folder:
# 1. Add {TAG_KEY} to the resources: line of each scheduler's sched_config.
# 2. See the two lines with run_wait below. They keep our runjob hook from making the default scheduler wait.
#    Repeat them for each other scheduler. Delete them if the site has a runjob hook of its own, and for a
#    scheduler whose {RUN_WAIT} is not {PBS_DEFAULT}.
# 3. qmgr -a < {QMGR_FILE}
# It is safe to stop after any line. To finish, run the lines that are left.
"""


def script_of(hook: str, config: Config) -> str:
    """Give the script that is imported into this hook."""
    return mom_script(config) if hook in MOM_HOOKS else hook_script()


def wanted_hooks(config: Config) -> Objects:
    """Each with its attributes, in the order of installing."""
    hooks = {**wanted_mom_hooks(config), **HOOKS}
    return {name: {**attributes, "enabled": "true"} for name, attributes in hooks.items()}


def is_as_we_define(name: str, definition: Dict[str, str]) -> bool:
    """Uninstall may have left it read-only."""
    kind, flag = RESOURCES[name]
    return definition["type"] == kind and set(definition.get("flag", "")) in (set(flag), {*flag, "r"})


def resource_commands(names: Iterable[str], existing: Objects) -> Iterator[str]:
    """Give the qmgr commands that create those of these resources of ours that the server lacks."""
    for name in names:
        kind, flag = RESOURCES[name]
        if name not in existing:
            yield f"create resource {name} type={kind}" + (f",flag={flag}" if flag else "")
        elif not is_as_we_define(name, existing[name]):
            raise Error(f"the server has a resource '{name}' of its own, and nodefilter needs that name.")
        elif set(existing[name].get("flag", "")) != set(flag):
            yield f'set resource {name} flag = "{flag}"'  # Unlike unset, this works while a job names it.


def hook_commands(config: Config, existing: Objects, schedulers: Objects, folder: Path) -> Iterator[str]:
    """Creates or upgrades the hooks. A new one stays off until it has its script and config."""
    wanted = wanted_hooks(config)
    for name, attributes in wanted.items():
        if name not in existing:
            yield f"create hook {name} enabled=false"
        # The script goes first, as an earlier release would refuse a key that it does not know.
        yield f"import hook {name} application/x-python default {folder / (name + '.py')}"
        if name not in MOM_HOOKS:
            yield f"import hook {name} application/x-config default {folder / CONFIG_FILE}"
        if attributes["event"] == "runjob":
            # No sooner, as the guard of an earlier release can hang a scheduler that does not wait.
            yield from run_wait_commands(schedulers, existing, with_guard=True)
        has = existing.get(name, {})
        for key, value in attributes.items():
            is_the_admins = key == "order" and has.get(key, _PBS_ORDER) != _PBS_ORDER
            if has.get(key) != value and not is_the_admins:
                yield f'set hook {name} {key} = "{value}"'
    yield from (f"delete hook {name}" for name in MOM_HOOKS if name in existing and name not in wanted)


def qmgr_script(config: Config) -> str:
    """Write the qmgr commands for an install by hand."""
    lines = [
        _INSTRUCTIONS,
        "# What vnodes, jobs and the server store for us.",
        *resource_commands(READ_ONLY, {}),
        "\n# The hooks.",
        *hook_commands(config, {}, {"default": {RUN_WAIT: PBS_DEFAULT}}, Path()),
        "\n# The job-wide options, and the words at which qsub cuts a filter. Without the hooks PBS would ignore them.",
        *resource_commands(OPTIONS, {}),
    ]
    return "".join(line + "\n" for line in lines)


def write_bundle(folder: Path, config: Config) -> List[Path]:
    """Write the hooks' scripts, their config and the qmgr commands into a folder, and give their paths."""
    files = {
        **{f"{name}.py": script_of(name, config) for name in wanted_hooks(config)},
        CONFIG_FILE: config.to_json(),
        QMGR_FILE: qmgr_script(config),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]
