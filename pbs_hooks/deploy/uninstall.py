"""Removing nodefilter from the local PBS server: close the door, hold the jobs, and only then take the guard away.

It is safe to stop after any step, and a second run finishes the job.
"""

import contextlib
import functools
import shutil
import time
from typing import AbstractSet, Iterator, List, Optional, Tuple

from nodefilter.errors import Error, printable
from pbs_hooks.config import Config
from pbs_hooks.hook.concerns import is_plain_request
from pbs_hooks.job.job import Job
from pbs_hooks.job.patch import without_our_terms
from pbs_hooks.names import CAP_KEY, HOOKS, REQUEST_KEY, RESOURCES, STATE_FOLDER, SUBMIT_HOOK
from pbs_hooks.period.lock import await_period
from pbs_hooks.period.user_cap import restoring
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import ResourceBusy
from pbs_hooks.server.qmgr import Objects, read_server
from pbs_hooks.server.run_wait import RUN_WAIT, run_wait_commands
from pbs_hooks.server.sched_config import without_resource
from pbs_hooks.server.schedulers import list_schedulers
from placement.request.select import FILTER_KEYS
from placement.request.terms import TAG_KEY, is_mark

from . import steps
from .bundle import OPTIONS, is_as_we_define
from .install import installed_config
from .mom_hooks import MOM_HOOKS
from .status import read_jobs
from .steps import Step, list_hooks, list_resources, qmgr_steps, scheduler_steps

_PAUSES_FOR_QSUB = 5


def _our_jobs(commands: Commands, listed: AbstractSet[str] = frozenset()) -> List[Job]:
    """The jobs that have a filter, and those that had one when they were `listed`."""
    return [job for job in read_jobs(commands) if (_has_a_filter(job) or job.id in listed) and not job.is_reservation]


def _has_a_filter(job: Job) -> bool:
    """Whether a job has a filter or a layout key. A plain job that we have made wait has only a stored request."""
    is_plain = is_plain_request(job.resources.get(REQUEST_KEY)) and not any(map(job.resources.get, FILTER_KEYS))
    return job.is_guarded and not is_plain


def _default_filters(commands: Commands) -> List[Tuple[str, str, str]]:
    """Those of the server and the queues, each as qmgr's object, attribute and value."""
    settings = read_server(commands.qmgr(["print server"]))
    objects = {"server": settings.server, **{f"queue {name}": each for name, each in settings.queues.items()}}
    keys = [f"resources_default.{name}" for name in FILTER_KEYS if name in our_resources(commands)]
    return [(name, key, each[key]) for name, each in objects.items() for key in keys if key in each]


def dependents(commands: Commands) -> List[str]:
    """List whatever has a filter, each with what uninstall would do to it."""
    reservations = [each.id for each in read_jobs(commands) if each.is_reservation and each.is_guarded]
    return [
        *(f"job {job.id} ({job.state}) gets an operator hold" for job in _our_jobs(commands)),
        *(f"reservation {name} keeps to the vnodes that match it today" for name in reservations),
        *(f"{name} loses its {key} = {printable(text)}" for name, key, text in _default_filters(commands)),
        *(f"require.{printable(queue)} = {printable(text)} no longer holds" for queue, text in _required(commands)),
    ]


def _required(commands: Commands) -> List[Tuple[str, str]]:
    """Each queue of the installed config's `require`, with its filter."""
    with contextlib.suppress(Error):
        return list((installed_config(commands) or Config()).require.items())
    return []


def our_resources(commands: Commands) -> Objects:
    """Our resources that the server has, without any that the site has defined under one of our names."""
    defined = list_resources(commands).items()
    return {
        name: each for name, each in defined if is_mark(name) or (name in RESOURCES and is_as_we_define(name, each))
    }


def uninstall_steps(commands: Commands) -> Iterator[Step]:
    """Give the steps that remove nodefilter, in an order that is safe to stop at."""
    hooks = list_hooks(commands)
    resources = our_resources(commands)
    options = [name for name in resources if name in OPTIONS]
    still_open = [name for name in options if not resources[name].get("flag")]
    # A job loses its queue's filter when that is unset.
    listed = {job.id for job in _our_jobs(commands)}
    # Without the hook PBS itself refuses a filter in a select, but would take a job-wide one and ignore it.
    defaults = [f"unset {name} {key}" for name, key, _ in _default_filters(commands)]
    yield from qmgr_steps(commands, "unset the default filters", defaults)
    yield from qmgr_steps(commands, "refuse new filters", [f"set resource {name} flag = r" for name in still_open])
    yield Step("wait for any qsub that is under way", _await_qsub)
    yield from _deletions(commands, options)
    if SUBMIT_HOOK in hooks:
        yield from qmgr_steps(commands, "delete the hook that admits jobs", [f"delete hook {SUBMIT_HOOK}"])
    yield Step("put an operator hold on every job with a filter", functools.partial(_hold_jobs, commands, listed))
    others = [name for name in reversed([*MOM_HOOKS, *HOOKS]) if name in hooks and name != SUBMIT_HOOK]
    yield from qmgr_steps(commands, "delete the other hooks", [f"delete hook {name}" for name in others])
    yield Step("wait for the periodic hook to end", functools.partial(await_period, commands.home, steps.pause))
    yield Step(f"give each scheduler its {RUN_WAIT} back", functools.partial(_restore_run_waits, commands))
    yield Step("end our waits", functools.partial(_end_waits, commands))
    yield Step("give plain jobs their own select back", functools.partial(_remove_terms, commands, listed))
    if CAP_KEY in resources:
        yield Step("give the user cap back", functools.partial(_restore_cap, commands))
    folder = commands.home / STATE_FOLDER
    if folder.exists():
        yield Step(f"remove {folder}", functools.partial(shutil.rmtree, str(folder)))
    yield from _deletions(commands, [name for name in resources if name not in options])
    for step in scheduler_steps(commands, f"take {TAG_KEY} off", without_resource):
        yield Step(step.description, functools.partial(_unless_tags_stay, commands, step), step.stage)


def _deletions(commands: Commands, names: List[str]) -> Iterator[Step]:
    for name in names:
        yield Step(f"qmgr: delete resource {name}", functools.partial(_delete, commands, name), "delete resources")


def _delete(commands: Commands, name: str) -> Optional[str]:
    try:
        commands.qmgr([f"delete resource {name}"])
    except ResourceBusy:
        return "  It stays, read-only, as a job or a reservation names it."
    return None


def _unless_tags_stay(commands: Commands, step: Step) -> Optional[str]:
    """They still keep a reservation on its vnodes when the scheduler confirms it again."""
    return f"  Not yet, as {TAG_KEY} stays." if TAG_KEY in list_resources(commands) else step.run()


def _await_qsub() -> None:
    """Until qsub has sent its script, a job is not in qstat, and PBS would delete a resource that it names."""
    for _ in range(_PAUSES_FOR_QSUB):
        steps.pause()


def _hold_jobs(commands: Commands, listed: AbstractSet[str]) -> str:
    _await_qsub()
    held = []
    for job in _our_jobs(commands, listed):
        try:
            commands.run("qhold", "-h", "o", job.id)
        except Error:
            # It may have ended meanwhile. One that runs is on the right vnodes.
            if any(each.id == job.id and each.state not in ("R", "E") for each in read_jobs(commands)):
                raise
        else:
            held.append(f"  held {job.id}")
    return "\n".join(held)


def _restore_run_waits(commands: Commands) -> None:
    """The period sets it too, so this is worked out only once the last period has ended."""
    commands.qmgr(list(run_wait_commands(list_schedulers(commands), list_hooks(commands), with_guard=False)))


def _end_waits(commands: Commands) -> None:
    """Some would last for weeks. Jobs with a filter stay held."""
    for job in read_jobs(commands):
        with contextlib.suppress(Error):
            if job.is_in_our_wait:
                start = job.stored_request().start or time.time() - 60
                commands.run("qalter", "-a", time.strftime("%Y%m%d%H%M.%S", time.gmtime(start)), job.id)


def _remove_terms(commands: Commands, listed: AbstractSet[str]) -> None:
    """Take our terms off plain jobs: those that keep them off spare vnodes, or on the ones that the site requires."""
    for job in read_jobs(commands):
        if job.is_ours and not _has_a_filter(job) and job.id not in listed and job.alterable:
            with contextlib.suppress(Error):  # It may have started.
                changes = without_our_terms(job)
                commands.run("qalter", *(f"-l{name}={text}" for name, text in changes.items()), job.id)


def _restore_cap(commands: Commands) -> None:
    server = read_server(commands.qmgr(["print server"])).server
    commands.qmgr([change.line for change in restoring(server)])
