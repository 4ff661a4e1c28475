"""What nodefilter is doing at a site, as data."""

import time
from typing import Dict, Iterator, List, Optional, Sequence

import attr

from nodefilter.errors import Error, excerpt, printable
from nodefilter.values import ResourceType, format_size
from pbs_hooks.job.job import Job
from pbs_hooks.names import ARRAY_HOLD, STATE_FOLDER
from pbs_hooks.period.alterations import OUR_COMMENT
from pbs_hooks.period.memory import Memory
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.vnode_state import marking_of
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.records import Records, Refusals
from pbs_hooks.state.summary import SiteSummary
from placement.marks.marking import Marking
from placement.marks.pool import POOL, Mark
from placement.request.chunk_filter import ChunkFilter
from placement.request.terms import marks_in, tags_in
from placement.vnodes.bitset import NO_VNODES, VnodeSet, count
from placement.vnodes.folding import abridged
from placement.vnodes.inventory import Inventory
from placement.vnodes.kinds import Kind

CAUSES = ("marking", "limit", "refused", "problem")
# A period is overdue after this many intervals and its own length, and a while for PBS to start a child.
_OVERDUE_INTERVALS = 3
_OVERDUE_SECONDS = 30


@attr.frozen
class Marked:
    """A mark or a tag, with the jobs and reservations that name it."""

    name: str
    meaning: str
    vnodes: int
    jobs: List[str]
    users: List[str]


@attr.frozen
class Waiter:
    """`cause` is one of `CAUSES`."""

    job: str
    user: str
    cause: str
    reason: str


@attr.frozen
class PeriodStatus:
    """In seconds. `age` and `length` are None until one has gone well."""

    age: Optional[float]
    length: Optional[float]
    problems: List[str]


@attr.frozen
class Status:
    """`kinds` are the marks that stand for one, `marks` the others, and `sets` the tags."""

    vnodes: int
    vnodes_ready: int
    jobs: int
    kinds: List[Marked]
    marks: List[Marked]
    free_marks: int
    sets: List[Marked]
    most_sets: int
    waiting: List[Waiter]
    period: PeriodStatus
    refusals: Refusals


def read_site_status(commands: Commands) -> Status:
    live = read_live(commands)
    summary = SiteSummary.shown_in(live.settings)
    if summary is None:
        raise Error("nodefilter is not installed here, or by another release. Run: nodefilter doctor")
    state = State(commands.home / STATE_FOLDER)
    memory = Memory.read(state)
    inventory = live.cluster.inventory
    marking = marking_of(live.nodes, inventory)
    listed = read_status(commands.run("qstat", "-f"))
    jobs = [job for job in map(Job.from_status, listed, listed.values()) if job.is_ours]
    reserved = read_status(commands.run("pbs_rstat", "-f"))
    users = _users_of_terms([*jobs, *map(Job.from_reservation, reserved, reserved.values())])

    def marked(name: str, meaning: str, vnodes: VnodeSet) -> Marked:
        own = users.get(name, [])
        return Marked(name, meaning, count(vnodes), [job.id for job in own], sorted({job.owner for job in own}))

    marks = {
        name: marked(name, _meaning(mark, inventory), marking.marks.get(name, NO_VNODES))
        for name, mark in sorted(memory.marks.items())
    }
    kinds = [name for name in marks if isinstance(memory.marks[name].meaning, Kind)]
    sets = [
        marked(name, _filter_text(tag.filter), marking.tags.get(name, NO_VNODES))
        for name, tag in sorted(memory.tags.items())
    ]
    return Status(
        vnodes=inventory.size,
        vnodes_ready=count(marking.ready),
        jobs=len(jobs),
        kinds=[marks[name] for name in kinds],
        marks=[each for name, each in marks.items() if name not in kinds],
        free_marks=len(POOL) - len(marks),
        sets=sets,
        most_sets=summary.config.limits.sets,
        waiting=[each for job in jobs for each in _waits(job, listed[job.id], marking, memory)],
        period=_period(state, memory, summary.config.period),
        refusals=Records(state).refusals(),
    )


def _users_of_terms(jobs: Sequence[Job]) -> Dict[str, List[Job]]:
    users: Dict[str, List[Job]] = {}
    for job in jobs:
        select = job.resources.get("select", "")
        for name in marks_in(select) | tags_in(select):
            users.setdefault(name, []).append(job)
    return users


def _meaning(mark: Mark, inventory: Inventory) -> str:
    if not isinstance(mark.meaning, Kind):
        return abridged(mark.meaning)
    values = []
    for name, text in mark.meaning.values:
        is_size = inventory.schema.types.get(name) is ResourceType.SIZE and text.isdigit()
        values.append(f"{name}={format_size(int(text)) if is_size else text}" if text else f"no {name}")
    return printable(", ".join(values))


def _filter_text(chunk_filter: ChunkFilter) -> str:
    return excerpt(", ".join([str(chunk_filter), *(f"{name}={text}" for name, text in chunk_filter.bound)]), 200)


def _waits(job: Job, attributes: Dict[str, str], marking: Marking, memory: Memory) -> Iterator[Waiter]:
    """At most one."""
    comment = printable(job.comment.rpartition(OUR_COMMENT)[2])
    if job.id in memory.problems:
        yield Waiter(job.id, job.owner, "problem", memory.problems[job.id])
    elif job.state == "W" and job.is_in_our_wait:
        if job.stored_request().refusals:
            yield Waiter(job.id, job.owner, "refused", f"the guard has refused its start: {comment}")
        else:
            yield Waiter(job.id, job.owner, "limit", comment)
    elif job.is_array and ARRAY_HOLD in attributes.get("Hold_Types", ""):
        yield Waiter(job.id, job.owner, "refused", "the guard has refused a subjob, so the array is held for a minute.")
    elif job.is_eligible and not tags_in(job.schedselect) <= marking.tags.keys():
        yield Waiter(job.id, job.owner, "marking", "no vnode has its tag. Those that match, if any, are being marked.")


def _period(state: State, memory: Memory, interval: int) -> PeriodStatus:
    problems = [text if text.startswith(name) else f"{name}: {text}" for name, text in sorted(memory.problems.items())]
    if state.failure():
        problems.insert(0, f"the last period has failed: {state.failure()}")
    last = Records(state).last_period()
    if last is None:
        return PeriodStatus(None, None, ["no period has ended yet.", *problems])
    age = max(0.0, time.time() - last.ended)
    if age > _OVERDUE_INTERVALS * (interval + last.seconds) + _OVERDUE_SECONDS:
        problems.insert(0, f"the period is overdue: one is due every {interval} s.")
    return PeriodStatus(round(age, 1), round(last.seconds, 3), problems)
