"""What nodefilter is doing at a site, as data."""

import time
from typing import Dict, Iterator, List, Mapping, Optional, Sequence

import attr

from nodefilter.errors import Error, excerpt, printable
from pbs_hooks.check.prospect import stranded
from pbs_hooks.job.job import Job
from pbs_hooks.job.trail import asked_of
from pbs_hooks.names import STATE_FOLDER
from pbs_hooks.period.memory import Memory
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.vnode_state import tagging_of
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.records import Records, Refusals
from pbs_hooks.state.site import Site
from pbs_hooks.state.summary import SiteSummary
from placement.request.terms import tags_in
from placement.tags.tagging import Members
from placement.vnodes.bitset import count
from placement.vnodes.kinds import kinds_of

CAUSES = ("marking", "limit", "refused", "problem", "stranded")
# A period is overdue after this many intervals and its own length, and a while for PBS to start a child.
_OVERDUE_INTERVALS = 3
_OVERDUE_SECONDS = 30


@attr.frozen
class Tagged:
    """A tag, with the jobs and reservations that name it."""

    name: str
    meaning: str
    vnodes: int
    jobs: List[str]
    users: List[str]


@attr.frozen
class Waiter:
    """A job that waits for nodefilter, or is stranded. Its `cause` is one of `CAUSES`."""

    job: str
    user: str
    cause: str
    reason: str


@attr.frozen
class PeriodStatus:
    """How the last period went. Its `age` and `length` are in seconds, and None until one has gone well."""

    age: Optional[float]
    length: Optional[float]
    problems: List[str]


@attr.frozen
class Status:
    """All that `status` prints.

    The tags are those of `kinds`, the others that are written `ahead`, and the `sets` that jobs have asked for.
    """

    vnodes: int
    jobs: int
    kinds: List[Tagged]
    ahead: List[Tagged]
    sets: List[Tagged]
    most_sets: int
    waiting: List[Waiter]
    period: PeriodStatus
    refusals: Refusals


def read_jobs(commands: Commands) -> List[Job]:
    """Ask the server for its jobs and its reservations."""
    jobs = read_status(commands.run("qstat", "-f"))
    reserved = read_status(commands.run("pbs_rstat", "-f"))
    return [*map(Job.from_status, jobs, jobs.values()), *map(Job.from_reservation, reserved, reserved.values())]


def read_site_status(commands: Commands) -> Status:
    """Gather the status from the server and from our state folder."""
    live = read_live(commands)
    summary = SiteSummary.shown_in(live.settings)
    if summary is None:
        raise Error("nodefilter is not installed here, or by another release. Run: nodefilter doctor")
    state = State(commands.home / STATE_FOLDER)
    memory = Memory.read(state)
    inventory = live.cluster.inventory
    tags = tagging_of(live.nodes, inventory).tags
    site = Site.idle(live.cluster, summary.config)
    jobs = [job for job in read_jobs(commands) if job.is_ours or site.cluster.queue(job.queue).required]
    users = _users_of_tags(jobs)
    ahead = summary.config.tags_ahead(live.cluster)
    kinds = set(kinds_of(inventory).values())
    never = stranded(jobs, site, int(time.time()))

    def tagged(tag: str) -> Tagged:
        own = users.get(tag, [])
        meaning = ahead.get(tags[tag]) or (asked_of(own[0]) if own else "used lately")
        return Tagged(
            tag, excerpt(meaning, 200), count(tags[tag]), [job.id for job in own], sorted({job.owner for job in own})
        )

    return Status(
        vnodes=inventory.size,
        jobs=sum(not job.is_reservation for job in jobs),
        kinds=[tagged(tag) for tag in sorted(tags) if tags[tag] in kinds],
        ahead=[tagged(tag) for tag in sorted(tags) if tags[tag] in ahead and tags[tag] not in kinds],
        sets=[tagged(tag) for tag in sorted(tags) if tags[tag] not in ahead],
        most_sets=summary.config.limits.sets,
        waiting=[each for job in jobs if not job.is_reservation for each in _waits(job, tags, memory, never)],
        period=_period(state, memory, summary.config.period),
        refusals=Records(state).refusals(),
    )


def _users_of_tags(jobs: Sequence[Job]) -> Dict[str, List[Job]]:
    users: Dict[str, List[Job]] = {}
    for job in jobs:
        for tag in tags_in(job.resources.get("select", "")):
            users.setdefault(tag, []).append(job)
    return users


def _waits(job: Job, tags: Members, memory: Memory, never: Mapping[str, str]) -> Iterator[Waiter]:
    """Give the one cause for which a job waits for us, if it has any. `never` has the stranded jobs' reasons."""
    try:
        stored = job.stored_request()
    except Error as error:
        yield Waiter(job.id, job.owner, "problem", str(error))
        return
    if job.id in memory.problems:
        yield Waiter(job.id, job.owner, "problem", memory.problems[job.id])
    elif job.id in never:
        yield Waiter(job.id, job.owner, "stranded", printable(never[job.id]))
    elif job.state == "W" and job.is_in_our_wait and stored.refusals:
        reason = printable(stored.reason or job.comment)
        yield Waiter(job.id, job.owner, "refused", f"its start was refused: {reason}")
    elif job.is_eligible and job.id in memory.over_limit:
        reason = "it gets a tag when earlier jobs have started (limits.sets_per_user, limits.sets)."
        yield Waiter(job.id, job.owner, "limit", reason)
    elif job.is_eligible and not tags_in(job.schedselect) <= tags.keys():
        yield Waiter(
            job.id, job.owner, "marking", "no vnode has its tag. Those that match, if any, are being given it."
        )


def _period(state: State, memory: Memory, interval: int) -> PeriodStatus:
    problems = [text if text.startswith(name) else f"{name}: {text}" for name, text in sorted(memory.problems.items())]
    if state.failure():
        problems.insert(0, f"the periodic hook has failed: {state.failure()}")
    last = Records(state).last_period()
    if last is None:
        return PeriodStatus(None, None, ["the periodic hook has not finished a pass yet.", *problems])
    age = max(0.0, time.time() - last.ended)
    if age > _OVERDUE_INTERVALS * (interval + last.seconds) + _OVERDUE_SECONDS:
        problems.insert(0, f"the periodic hook is late: a pass is due every {interval} s.")
    return PeriodStatus(round(age, 1), round(last.seconds, 3), problems)
