"""Installing on the local PBS server. Everything is checked before the first step, so a refusal changes nothing."""

import functools
import shutil
import time
from pathlib import Path
from typing import Iterator, Optional

from nodefilter import Error
from pbs_hooks.config import Config, read_config
from pbs_hooks.names import PERIODIC_HOOK, RESOURCES, SITE_KEY, STATE_FOLDER, SUBMIT_HOOK
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.server.sched_config import with_resource
from pbs_hooks.server.schedulers import start_cycle
from pbs_hooks.server.vnode_state import load_of
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.snapshot import Snapshot
from pbs_hooks.state.summary import SiteSummary
from placement.marks.compiler import compile_chunk, match_chunk
from placement.marks.marking import Marking
from placement.request.select import Chunk
from placement.request.terms import TAG_KEY, Terms

from . import steps
from .bundle import create_resource, hook_commands, wanted_hooks, write_bundle
from .doctor import order_faults
from .mom_hooks import MOM_HOOKS
from .site_filters import config_faults
from .steps import Step, list_hooks, list_resources, qmgr_step, read_only_flags, require_recent_pbs, scheduler_steps

_MARKING_SECONDS = 30
_VNODES_PER_SECOND = 100


def installed_config(commands: Commands) -> Config:
    """So that an upgrade keeps the site's settings."""
    path = commands.home / HOOKS_FOLDER / f"{SUBMIT_HOOK}.CF"
    try:
        return read_config(path.read_text(encoding="utf-8-sig", errors="replace")) if path.exists() else Config()
    except Error as error:
        raise Error(f"the installed config is broken: {error}\nGive a good one with --config.") from None


def install_steps(commands: Commands, config: Config, scratch: Path) -> Iterator[Step]:
    """Make a list of them before taking any. `scratch` is an empty folder for the files that qmgr imports."""
    require_recent_pbs(commands)
    cluster = read_live(commands).cluster
    for fault in config_faults(config, cluster):
        raise Error(fault)
    write_bundle(scratch, config)
    hooks = list_hooks(commands)
    wanted = wanted_hooks(config)
    state = State(commands.home / STATE_FOLDER)

    for line in _resource_commands(list_resources(commands)):
        yield qmgr_step(commands, line)
    yield from scheduler_steps(commands, f"add {TAG_KEY} to", with_resource)
    yield Step(f"write the snapshot in {state.folder}", functools.partial(_first_snapshot, commands, state, hooks))
    for name in wanted:
        for line in hook_commands(name, config, hooks, scratch):
            yield qmgr_step(commands, line)
    for name in MOM_HOOKS:
        if name in hooks and name not in wanted:
            yield qmgr_step(commands, f"delete hook {name}")
    yield Step(f"show the config to users in the server's {SITE_KEY}", functools.partial(_show_site, commands, config))
    yield Step("wait until the vnodes have their marks", functools.partial(_await_marks, state, config))
    yield Step("start a scheduling cycle, unless scheduling is off", functools.partial(start_cycle, commands))


def _resource_commands(existing: Objects) -> Iterator[str]:
    for name, (type_name, flag) in RESOURCES.items():
        flags = set(existing.get(name, {}).get("flag", ""))
        if name not in existing:
            yield create_resource(name)
        elif existing[name]["type"] != type_name or flags not in (set(flag), read_only_flags(name)):
            raise Error(f"the server has a resource '{name}' of its own, and nodefilter needs that name.")
        elif flags != set(flag):
            yield f'set resource {name} flag = "{flag}"'  # Unlike unset, this works while a job names it.


def _first_snapshot(commands: Commands, state: State, hooks: Objects) -> None:
    """What no periodic hook has kept up is not to be trusted."""
    outdated = state.folder / "code" if PERIODIC_HOOK in hooks else state.folder
    shutil.rmtree(str(outdated), ignore_errors=True)
    try:
        state.snapshot()
    except Error:
        live = read_live(commands)
        state.save(Snapshot(live.cluster, Marking(), load_of(live.nodes, live.cluster.inventory)))


def _show_site(commands: Commands, config: Config) -> str:
    commands.qmgr([SiteSummary(config, read_live(commands).scheduled or frozenset()).qmgr_line()])
    return "\n".join(f"  Warning: {fault.text} {fault.cure}" for fault in order_faults(list_hooks(commands)))


def _await_marks(state: State, config: Config) -> Optional[str]:
    """From then on a filter on hardware waits for nothing, and plain jobs keep off spare vnodes."""
    state.remove_earlier_formats()
    deadline = time.time() + _MARKING_SECONDS + state.snapshot().cluster.inventory.size / _VNODES_PER_SECOND
    while time.time() < deadline:
        snapshot = state.snapshot()
        if snapshot.marking.ready == snapshot.cluster.inventory.all and _has_spare_marked(snapshot, config):
            state.list_plain_queues(snapshot.cluster, config)
            return None
        steps.pause()
    return "  Warning: some have none yet. Run: nodefilter doctor"


def _has_spare_marked(snapshot: Snapshot, config: Config) -> bool:
    for each in config.keeping_off_spare(is_plain_job=False):
        matched = match_chunk(Chunk("", ()), each, snapshot.cluster, add_plain=False)
        if not matched.is_exact(Terms.of(compile_chunk(matched, snapshot.marking)), snapshot.marking):
            return False
    return True
