"""Installing on the local PBS server.

Everything is checked before the first step. It is safe to stop after any step, and a second run finishes the job.
"""

import functools
from pathlib import Path
from typing import Iterator, Optional

from nodefilter import Error
from pbs_hooks.config import Config, read_config_file
from pbs_hooks.names import HOOKS, PERIODIC_HOOK, SITE_KEY, STATE_FOLDER
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.sched_config import with_resource
from pbs_hooks.server.schedulers import list_schedulers, start_cycle
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.summary import SiteSummary
from placement.request.terms import TAG_KEY

from .bundle import OPTIONS, READ_ONLY, hook_commands, resource_commands, write_bundle
from .doctor import order_faults
from .first_period import await_tags, write_snapshot
from .requirements import lacking
from .site_filters import config_faults
from .steps import Step, list_hooks, list_resources, qmgr_steps, scheduler_steps


def installed_config(commands: Commands) -> Optional[Config]:
    """Read the config that the installed hooks have, if there are any.

    It is that of the hook which admits jobs, or after an install or uninstall that was stopped, that of another.
    """
    paths = [commands.home / HOOKS_FOLDER / f"{name}.CF" for name in HOOKS]
    try:
        return next((read_config_file(path) for path in reversed(paths) if path.exists()), None)
    except Error as error:
        raise Error(f"the installed config is broken: {error}\nGive a good one with: install --config FILE") from None


def install_steps(commands: Commands, config: Config, scratch: Path) -> Iterator[Step]:
    """Check the server, and give the steps that install or upgrade nodefilter.

    Make a list of them before taking any. `scratch` is an empty folder for the files that qmgr imports.
    """
    missing = "; ".join(lacking(commands))
    if missing:
        raise Error(f"this PBS {missing}. nodefilter needs OpenPBS 22.05 or PBS Pro 2022.1, or a later release.")
    for fault in config_faults(config, read_live(commands).cluster):
        raise Error(fault)
    write_bundle(scratch, config)
    hooks = list_hooks(commands)
    resources = list_resources(commands)
    state = State(commands.home / STATE_FOLDER)

    yield from qmgr_steps(commands, "create our read-only resources", resource_commands(READ_ONLY, resources))
    yield from scheduler_steps(commands, f"add {TAG_KEY} to", with_resource)
    yield Step(
        f"write the snapshot in {state.folder}",
        functools.partial(write_snapshot, commands, state, PERIODIC_HOOK in hooks),
    )
    imports = hook_commands(config, hooks, list_schedulers(commands), scratch)
    yield from qmgr_steps(commands, "import the hooks and their config", imports)
    yield from qmgr_steps(commands, "create the resources that users request", resource_commands(OPTIONS, resources))
    yield Step(f"show the config to users in the server's {SITE_KEY}", functools.partial(_show_site, commands, config))
    yield Step("wait until the vnodes have their tags", functools.partial(await_tags, state, config))
    yield Step("start a scheduling cycle, unless scheduling is off", functools.partial(start_cycle, commands))


def _show_site(commands: Commands, config: Config) -> str:
    commands.qmgr([SiteSummary(config, read_live(commands).scheduled or frozenset()).qmgr_line()])
    return "\n".join(f"  Warning: {fault.text} {fault.cure}" for fault in order_faults(list_hooks(commands)))
