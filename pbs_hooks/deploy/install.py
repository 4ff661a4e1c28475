"""Installing on the local PBS server, and undoing it. Both plan their steps first, so a refusal changes nothing."""

import functools
import os
import shutil
import time
from pathlib import Path
from typing import Callable, Dict, Iterator, List, Optional, Set

import attr

from nodefilter import Error, parse
from nodefilter.resolver import resolve
from pbs_hooks.config import Config, read_config
from pbs_hooks.job.job import Job
from pbs_hooks.names import (
    CAP_KEY,
    HOOKS,
    MOM_HOOKS,
    PERIODIC_HOOK,
    RESOURCES,
    SITE_KEY,
    STATE_FOLDER,
    SUBMIT_HOOK,
)
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.period.lock import await_period
from pbs_hooks.period.user_cap import restoring
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects, read_listing, read_server
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.sched_config import with_resource, without_resource
from pbs_hooks.server.schedulers import list_schedulers, sched_configs, start_cycle
from pbs_hooks.server.vnode_state import load_of
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.snapshot import Snapshot
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.cluster import Cluster
from placement.marks.marking import Marking
from placement.request.terms import READY_KEY, TAG_KEY, is_mark

from .bundle import create_resource, hook_commands, wanted_hooks, write_bundle
from .doctor import order_faults

_POLL_SECONDS = 0.2
_MARKING_SECONDS = 30
_VNODES_PER_SECOND = 100


@attr.frozen
class Step:
    """`run` may return a remark for the admin."""

    description: str
    run: Callable[[], Optional[str]]


def _qmgr(commands: Commands, line: str) -> Step:
    return Step(f"qmgr: {line}", functools.partial(commands.qmgr, [line]))


def require_server(commands: Commands) -> None:
    if not os.access(str(commands.home / "server_priv"), os.W_OK):
        raise Error(f"run this as root on the PBS server's host: {commands.home / 'server_priv'} is out of reach.")


def _hooks(commands: Commands) -> Objects:
    return read_listing(commands.qmgr(["list hook"]))


def _resources(commands: Commands) -> Objects:
    return {name.lower(): each for name, each in read_server(commands.qmgr(["print server"])).resources.items()}


def installed_config(commands: Commands) -> Config:
    """So that an upgrade keeps the site's settings."""
    path = commands.home / HOOKS_FOLDER / f"{SUBMIT_HOOK}.CF"
    try:
        return read_config(path.read_text(encoding="utf-8-sig", errors="replace")) if path.exists() else Config()
    except Error as error:
        raise Error(f"the installed config is broken: {error}\nGive a good one with --config.") from None


def install_steps(commands: Commands, config: Config, scratch: Path) -> List[Step]:
    """`scratch` is an empty folder for the files that qmgr imports."""
    _check_aliases(config, read_live(commands).cluster)
    write_bundle(scratch, config)
    hooks = _hooks(commands)
    wanted = wanted_hooks(config)
    state = State(commands.home / STATE_FOLDER)
    return [
        *(_qmgr(commands, line) for line in _resource_commands(_resources(commands))),
        *_scheduler_steps(commands, f"add {TAG_KEY} to", with_resource),
        Step(f"write the snapshot in {state.folder}", functools.partial(_first_snapshot, commands, state, hooks)),
        *(_qmgr(commands, line) for name in wanted for line in hook_commands(name, config, hooks, scratch)),
        *(_qmgr(commands, f"delete hook {name}") for name in MOM_HOOKS if name in hooks and name not in wanted),
        Step(f"show the config to users in the server's {SITE_KEY}", functools.partial(_show_site, commands, config)),
        Step("wait until the vnodes have their marks", functools.partial(_await_marks, state)),
        Step("start a scheduling cycle, unless scheduling is off", functools.partial(start_cycle, commands)),
    ]


def _check_aliases(config: Config, cluster: Cluster) -> None:
    for name in config.aliases:
        try:
            if cluster.inventory.schema.knows(name):
                raise Error("a resource has that name. Rename the alias.")
            resolve(parse(name), cluster.inventory.schema, config.aliases)
        except Error as error:
            raise Error(f"the alias '{name}': {error}") from None


def _resource_commands(existing: Objects) -> Iterator[str]:
    for name, (kind, flag) in RESOURCES.items():
        flags = set(existing.get(name, {}).get("flag", ""))
        if name not in existing:
            yield create_resource(name)
        elif existing[name]["type"] != kind or flags not in (set(flag), _retired_flags(name)):
            raise Error(f"the server has a resource '{name}' of its own, and nodefilter needs that name.")
        elif flags != set(flag):
            yield f'set resource {name} flag = "{flag}"'  # Unlike unset, this works while a job names it.


def _scheduler_steps(commands: Commands, verb: str, edit: Callable[[str, str], str]) -> Iterator[Step]:
    schedulers = list_schedulers(commands)
    for name, path in sched_configs(schedulers, commands.home).items():
        try:
            # Latin-1 gives every byte back as it was.
            text = path.read_bytes().decode("latin-1")
            edited = edit(text, TAG_KEY)
        except (OSError, Error) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise Error(f"cannot edit {path}, the config of the scheduler '{name}': {reason}") from None
        if edited != text:
            yield Step(f"{verb} the resources: line of {path}", functools.partial(_replace, path, edited))
        # Setting any attribute makes a scheduler read its config again, and needs no process id to signal.
        yield _qmgr(commands, f"set sched {name} log_events = {schedulers[name].get('log_events', '767')}")


def _replace(path: Path, text: str) -> None:
    target = path.resolve()
    draft = target.with_name(target.name + ".nodefilter")
    draft.write_bytes(text.encode("latin-1"))
    shutil.copymode(str(target), str(draft))
    os.chown(str(draft), target.stat().st_uid, target.stat().st_gid)
    draft.replace(target)


def _first_snapshot(commands: Commands, state: State, hooks: Objects) -> None:
    """What no periodic hook has kept up is not to be trusted."""
    shutil.rmtree(str(state.folder / "code" if PERIODIC_HOOK in hooks else state.folder), ignore_errors=True)
    try:
        state.snapshot()
    except Error:
        live = read_live(commands)
        state.save(Snapshot(live.cluster, Marking(), load_of(live.nodes, live.cluster.inventory)))


def pause() -> None:
    time.sleep(_POLL_SECONDS)


def _await_marks(state: State) -> Optional[str]:
    """From then on a filter on hardware waits for nothing."""
    state.remove_earlier_formats()
    deadline = time.time() + _MARKING_SECONDS + state.snapshot().cluster.inventory.size / _VNODES_PER_SECOND
    while time.time() < deadline:
        snapshot = state.snapshot()
        if snapshot.marking.ready == snapshot.cluster.inventory.all:
            return None
        pause()
    return "  Warning: some have none yet. Run: nodefilter doctor"


def _show_site(commands: Commands, config: Config) -> str:
    commands.qmgr([SiteSummary(config, read_live(commands).scheduled or frozenset()).qmgr_line()])
    return "\n".join(f"  Warning: {fault.text} {fault.cure}" for fault in order_faults(_hooks(commands)))


def dependent_jobs(commands: Commands) -> Dict[str, str]:
    """The jobs with a filter that have not ended, each with its state."""
    jobs = (Job.from_status(*each) for each in read_status(commands.run("qstat", "-f")).items())
    return {job.id: job.state for job in jobs if job.is_ours}


def uninstall_steps(commands: Commands, to_hold: List[str]) -> List[Step]:
    hooks = _hooks(commands)
    resources = _resources(commands)
    folder = commands.home / STATE_FOLDER
    holds = [Step(f"qhold -h o {job}", functools.partial(commands.run, "qhold", "-h", "o", job)) for job in to_hold]
    removal = [Step(f"remove {folder}", functools.partial(shutil.rmtree, str(folder)))] if folder.exists() else []
    return [
        *holds,
        *(_qmgr(commands, f"delete hook {name}") for name in reversed([*MOM_HOOKS, *HOOKS]) if name in hooks),
        Step("wait for any period that is under way", functools.partial(await_period, commands.home, pause)),
        *([Step("give the user cap back", functools.partial(_restore_cap, commands))] if CAP_KEY in resources else []),
        *_scheduler_steps(commands, f"take {TAG_KEY} off", without_resource),
        *removal,
        *([_qmgr(commands, f"unset server resources_available.{SITE_KEY}")] if SITE_KEY in resources else []),
        *(
            Step(f"qmgr: delete resource {name}", functools.partial(_delete_resource, commands, name))
            for name in resources
            if name in RESOURCES or is_mark(name)
        ),
    ]


def _restore_cap(commands: Commands) -> None:
    commands.qmgr([change.line for change in restoring(read_server(commands.qmgr(["print server"])).server)])


def _delete_resource(commands: Commands, name: str) -> Optional[str]:
    try:
        commands.qmgr([f"delete resource {name}"])
    except Error as error:
        if "busy" not in str(error).lower():
            raise
        # Left writable with no hook behind it, node_filter would be accepted and ignored.
        commands.qmgr([f"set resource {name} flag = {''.join(sorted(_retired_flags(name)))}"])
        return "  A job, perhaps in the history, still names it. It is now read-only: uninstall again later."
    return None


def _retired_flags(name: str) -> Set[str]:
    _, flag = RESOURCES[READY_KEY if is_mark(name) else name]
    return {*flag, "r"}
