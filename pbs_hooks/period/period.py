"""One period: read the server, decide, and apply the decision."""

import contextlib
import time
from typing import AbstractSet, Callable, Dict, Iterator, List, Optional, Set

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job import trail
from pbs_hooks.job.job import Job
from pbs_hooks.names import RESOURCES
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.ifl import Connection
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.state.folder import State
from pbs_hooks.state.records import Logged, Records
from pbs_hooks.state.snapshot import Snapshot
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.load import Load
from placement.marks.groups import written

from .allocation import Allocation, Needs, allocate, site_claims
from .alterations import Alteration, Alterations, Events
from .altering import Altered, Alterer
from .marker import Marker
from .memory import Memory
from .pace import Pace
from .reading import Reader, View
from .replanning import Replanner
from .reviews import Reviews
from .spinning import end_spinning
from .user_cap import move_cap
from .writes import Writes

_REVIEW_SECONDS = 0.5


@attr.frozen
class Surroundings:
    """`config` is None if the site's is broken. Queued jobs carry their own aliases, so they need not wait for it."""

    commands: Commands
    state: State
    config: Optional[Config]
    log: Callable[[str], None]
    log_job: Callable[[str, str], None]
    pause: Callable[[], bool]


@attr.frozen
class Decision:
    """`problems` has those of jobs and of vnodes. If it is not `complete`, some jobs have not had their turn."""

    allocation: Allocation
    load: Load
    alterations: List[Alteration]
    problems: Dict[str, str]
    complete: bool


class Period:
    """It keeps what it has worked out from one run to the next."""

    def __init__(self, surroundings: Surroundings, connection: Connection) -> None:
        self._surroundings = surroundings
        self._state = surroundings.state
        self._config = surroundings.config or Config()
        self._connection = connection
        self._reader = Reader(connection, surroundings.commands.home)
        self._reviews = Reviews(self._config)
        self._replanner = Replanner(self._config.period)
        self._memory = Memory.read(self._state)
        pace = Pace()
        self._alterer = Alterer(pace)
        self.writes = Writes(self._state.folder, surroundings.pause)
        self._marker = Marker(self.writes, pace)
        self._view: Optional[View] = None
        self._load: Optional[Load] = None
        # A new child follows an install, or the mending of whatever stopped the last one.
        self._mended_at = int(time.time()) + 1
        self._arrays_aside: Set[str] = set()
        self._cap_problems: Dict[str, str] = {}
        self._is_cycle_due = False
        self._is_cycle_owed = False

    def run(self, whole: bool, refused: AbstractSet[str]) -> Optional[float]:
        """Unless `whole`, only our jobs are read again. Gives the time at which there is more to do, if there is."""
        view = self._read(whole)
        decision = self._decide(view, whole, refused)
        return self._apply(decision, view, whole, refused)

    def _read(self, whole: bool) -> View:
        view = self._view
        if view and not self.writes.withdraw():
            write = self.writes.await_save(self._connection)
            view = self._reader.marking(view, write.ordered)
            self._marker.check(write, view)
            self._is_cycle_due |= any(job.is_eligible for job in view.our_jobs)
        if whole or view is None:
            self._state.forget_holds()
            self._view = self._reader.everything(view)
        else:
            self._view = self._reader.our_jobs(view)
        if view and view.live.scheduled != self._view.live.scheduled:
            self._mended_at = int(time.time()) + 1
        return self._view

    def _decide(self, view: View, whole: bool, refused: AbstractSet[str]) -> Decision:
        now = int(time.time())
        jobs = view.our_jobs
        complete = self._reviews.update(jobs, view.cluster, _REVIEW_SECONDS)
        if whole or self._load is None:
            derived = written(self._memory.derived, view.marking, view.cluster.inventory)
            self._load = self._replanner.replan(view, self._reviews, derived, now)
        self._alterer.forget_failures(jobs)
        unwritable = self._marker.unwritable(view)
        claims = [*self._state.claims(now), *site_claims(view.cluster, self._config)]
        groups = list(self._replanner.wanted_groups)
        needs = Needs(self._reviews.current, claims, self._alterer.refused_users, unwritable, groups)
        allocation = allocate(view, needs, self._memory, self._config, now)

        troubled = self._reviews.problems
        newly_troubled = {name for name, problem in troubled.items() if self._memory.problems.get(name) != problem}
        events = Events(refused, self._mended_at, troubled, newly_troubled, self._replanner.advice)
        alterations = self._alterations(jobs, Alterations(view, allocation, events, unwritable, now))
        return Decision(allocation, self._load, alterations, self._problems(view), complete)

    def _alterations(self, jobs: List[Job], alterations: Alterations) -> List[Alteration]:
        found = []
        for job in jobs:
            try:
                found.append(alterations.of(job, self._reviews.current.get(job.id)))
            except Exception as error:
                self._reviews.fail(job, error)
        return [each for each in found if each]

    def _problems(self, view: View) -> Dict[str, str]:
        """A job that has not had its turn keeps the problem that it had."""
        known = self._memory.problems
        unreviewed = [job.id for job in view.our_jobs if job.id not in self._reviews.current and job.id in known]
        return {
            **{name: known[name] for name in unreviewed},
            **view.live.problems,
            **self._cap_problems,
            **self._marker.problems,
            **self._alterer.problems,
            **self._reviews.problems,
        }

    def _apply(self, decision: Decision, view: View, whole: bool, refused: AbstractSet[str]) -> Optional[float]:
        allocation = decision.allocation
        self._state.save(Snapshot(view.cluster, allocation.offered, decision.load))
        self._remember(Memory(allocation.marks, allocation.tags, decision.problems, dict(allocation.marking.derived)))
        self._log_new_jobs([job for job in view.our_jobs if not job.is_reservation], whole)
        if whole:
            self._update_server(view)
        # A job that excludes a new vnode must have its new terms before that vnode is ready. Otherwise the write goes
        # first, as a job waits for it. The server would be saving meanwhile, so the alterations follow afterwards.
        has_new_vnodes = bool(allocation.marking.ready & ~view.marking.ready)
        if has_new_vnodes or refused:
            altered = self._alterer.alter(decision.alterations, self._connection)
            write_at = self._marker.order(view, allocation, urgent=bool(refused))
        else:
            write_at = self._marker.order(view, allocation, urgent=False)
            altered = self._alter_unless_saving(decision.alterations)

        for each in altered.made:
            if each.story:
                self._surroundings.log_job(each.job.id, each.story)
        back_at = self._follow_arrays(view, altered.made)
        self._is_cycle_due |= any(not each.is_only_a_comment for each in altered.made)
        self._start_cycle_if_due(whole, refused)
        more_at = time.time() if altered.left or not decision.complete else None
        return min(filter(None, [more_at, write_at, back_at]), default=None)

    def _alter_unless_saving(self, alterations: List[Alteration]) -> Altered:
        if self.writes.is_pending and self.writes.is_taken_soon():
            return Altered([], left=bool(alterations))
        return self._alterer.alter(alterations, self._connection)

    def _start_cycle_if_due(self, whole: bool, refused: AbstractSet[str]) -> None:
        """A refusal has ended the last cycle. If its array could not be set aside, another at once would end alike."""
        if refused:
            self._is_cycle_due |= any("[" not in name for name in refused)
            self._is_cycle_owed = True
        elif whole:
            self._is_cycle_due |= self._is_cycle_owed
        is_being_mended = bool(refused) and self.writes.is_pending
        if self._is_cycle_due and not is_being_mended:
            self._connection.start_cycle(self._reader.schedulers)
            self._is_cycle_due = False
            self._is_cycle_owed = False

    def _remember(self, memory: Memory) -> None:
        for subject, problem in memory.problems.items():
            if self._memory.problems.get(subject) != problem:
                self._surroundings.log(problem if problem.startswith(subject) else f"{subject}: {problem}")
        self._memory = memory
        memory.save(self._state)

    def _log_new_jobs(self, jobs: List[Job], whole: bool) -> None:
        """The guard has done so for those that it has let start. Only a `whole` period sees all."""
        records = Records(self._state)
        logged = records.logged()
        new = [job for job in jobs if job.number not in logged]
        for job in new:
            if not job.is_guarded or (job.alterable and job.state != "B"):
                self._surroundings.log_job(job.id, trail.compiled(job))
        if whole and jobs:
            records.note_logged(Logged(max(job.number for job in jobs)))
        elif new:
            records.note_logged(Logged(logged.up_to, [*logged.later, *(job.number for job in new)]))

    def _update_server(self, view: View) -> None:
        with contextlib.suppress(Error):  # The reservation may have ended.
            self._surroundings.commands.qmgr(list(_unset_copied_limits(view.reserved_queues)))
        for array in end_spinning(self._reader.schedulers, self._surroundings.commands.home):
            self._surroundings.log(f"a scheduler kept trying {array}, which has gone or is held. Its cycle is ended.")
            self._is_cycle_due = True
        config = self._surroundings.config
        if config is None:
            return
        self._state.list_plain_queues(view.cluster, config)
        commands = self._surroundings.commands
        summary = SiteSummary(config, view.live.scheduled or frozenset())
        if summary != SiteSummary.shown_in(view.live.settings):
            commands.qmgr([summary.qmgr_line()])
            self._is_cycle_due = True
        messages = []
        try:
            messages = move_cap(commands, view, config, int(time.time()))
            self._cap_problems = {}
        except Error as error:
            self._cap_problems = {"the user cap": f"the user cap stays as it is: {error}"}
        for message in messages:
            self._surroundings.log(message)
            self._is_cycle_due = True

    def _follow_arrays(self, view: View, made: List[Alteration]) -> Optional[float]:
        """The end of a wait starts no cycle if the array has begun. Gives the time at which the next one ends."""
        ends = {job.id: job.execution_time for job in view.our_jobs if job.is_array and job.state == "W"}
        for each in made:
            if each.job.is_array and each.attributes.get("Execution_Time"):
                ends[each.job.id] = int(each.attributes["Execution_Time"])
        self._is_cycle_due |= bool(self._arrays_aside - ends.keys())
        self._arrays_aside = set(ends)
        return min((end + 1 for end in ends.values() if end), default=None)


def _unset_copied_limits(queues: Objects) -> Iterator[str]:
    """`pbs_rsub --job` makes the job's resources the limits of the queue, which then takes no job whose own differ."""
    for name, attributes in queues.items():
        for key in attributes:
            if key.partition(".")[2] in RESOURCES:
                yield f"unset queue {name} {key}"
