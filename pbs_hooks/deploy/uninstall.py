"""Removing nodefilter from the local PBS server: close the door, hold the jobs, and only then take the guard away."""

import contextlib
import functools
import shutil
import time
from typing import Dict, Iterator, List, Optional

from nodefilter import Error
from pbs_hooks.job.job import Job
from pbs_hooks.names import ALTERNATIVE_KEYS, CAP_KEY, HOOKS, RESOURCES, SITE_KEY, STATE_FOLDER, SUBMIT_HOOK
from pbs_hooks.period.lock import await_period
from pbs_hooks.period.user_cap import restoring
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import read_server
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.sched_config import without_resource
from placement.request.select import FILTER_KEYS, parse_select
from placement.request.terms import TAG_KEY, is_mark, without_terms

from . import steps
from .mom_hooks import MOM_HOOKS
from .steps import Step, list_hooks, list_resources, qmgr_step, read_only_flags, scheduler_steps

# A job that has passed our hook shows in qstat only when qsub has sent its script.
_PAUSES_FOR_QSUB = 5


def _jobs(commands: Commands) -> List[Job]:
    listed = read_status(commands.run("qstat", "-f"))
    return [Job.from_status(name, attributes) for name, attributes in listed.items()]


def _our_jobs(commands: Commands) -> List[Job]:
    return [job for job in _jobs(commands) if job.is_guarded]


def dependent_jobs(commands: Commands) -> Dict[str, str]:
    """The jobs with a filter that have not ended, each with its state."""
    return {job.id: job.state for job in _our_jobs(commands)}


def uninstall_steps(commands: Commands) -> Iterator[Step]:
    hooks = list_hooks(commands)
    resources = list_resources(commands)
    # Without the hook PBS itself refuses a filter in a select, but would take a job-wide one and ignore it.
    for name in (*FILTER_KEYS, *ALTERNATIVE_KEYS):
        if name in resources:
            yield qmgr_step(commands, _read_only_command(name))
    if SUBMIT_HOOK in hooks:
        yield qmgr_step(commands, f"delete hook {SUBMIT_HOOK}")
    yield Step("put an operator hold on every job with a filter", functools.partial(_hold_jobs, commands))
    for name in reversed([*MOM_HOOKS, *HOOKS]):
        if name in hooks and name != SUBMIT_HOOK:
            yield qmgr_step(commands, f"delete hook {name}")
    yield Step("wait for any period that is under way", functools.partial(await_period, commands.home, steps.pause))
    yield Step("end our waits", functools.partial(_end_waits, commands))
    yield Step("give plain jobs their own select back", functools.partial(_remove_terms, commands))
    if CAP_KEY in resources:
        yield Step("give the user cap back", functools.partial(_restore_cap, commands))
    yield from scheduler_steps(commands, f"take {TAG_KEY} off", without_resource)
    folder = commands.home / STATE_FOLDER
    if folder.exists():
        yield Step(f"remove {folder}", functools.partial(shutil.rmtree, str(folder)))
    if SITE_KEY in resources:
        yield qmgr_step(commands, f"unset server resources_available.{SITE_KEY}")
    for name in resources:
        if name in RESOURCES or is_mark(name):
            yield Step(f"qmgr: delete resource {name}", functools.partial(_delete_resource, commands, name))


def _read_only_command(name: str) -> str:
    return f"set resource {name} flag = {''.join(sorted(read_only_flags(name)))}"


def _hold_jobs(commands: Commands) -> str:
    for _ in range(_PAUSES_FOR_QSUB):
        steps.pause()
    held = []
    for job in _our_jobs(commands):
        try:
            commands.run("qhold", "-h", "o", job.id)
        except Error:
            # It may have ended meanwhile. One that runs is on the right vnodes.
            if dependent_jobs(commands).get(job.id, "R") not in ("R", "E"):
                raise
        else:
            held.append(f"  held {job.id}")
    return "\n".join(held)


def _end_waits(commands: Commands) -> None:
    """Some would last for weeks. The jobs stay held."""
    for job in _our_jobs(commands):
        with contextlib.suppress(Error):
            if job.is_in_our_wait:
                start = job.stored_request().start or time.time() - 60
                commands.run("qalter", "-a", time.strftime("%Y%m%d%H%M.%S", time.gmtime(start)), job.id)


def _remove_terms(commands: Commands) -> None:
    """Those that keep them off spare vnodes."""
    for job in _jobs(commands):
        if job.is_ours and not job.is_guarded and job.alterable:
            with contextlib.suppress(Error):  # It may have started.
                changes = job.with_select([without_terms(chunk) for chunk in parse_select(job.resources["select"])])
                commands.run("qalter", *(f"-l{name}={text}" for name, text in changes.items()), job.id)


def _restore_cap(commands: Commands) -> None:
    server = read_server(commands.qmgr(["print server"])).server
    commands.qmgr([change.line for change in restoring(server)])


def _delete_resource(commands: Commands, name: str) -> Optional[str]:
    try:
        commands.qmgr([f"delete resource {name}"])
    except Error as error:
        if "busy" not in str(error).lower():
            raise
        commands.qmgr([_read_only_command(name)])
        return "  A job, perhaps in the history, still names it. It is now read-only: uninstall again later."
    return None
