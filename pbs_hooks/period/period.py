"""One period: read the server, decide for each job, give out tags, patch the jobs and write the vnodes."""

import enum
import math
import time
from typing import List, Mapping, Optional, Set

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job import trail
from pbs_hooks.job.job import Job
from pbs_hooks.names import JUST_ALTERED, REFUSED
from pbs_hooks.server.ifl import Connection
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.records import Logged, Records
from pbs_hooks.state.site import Site
from pbs_hooks.state.snapshot import Snapshot
from pbs_hooks.state.summary import SiteSummary
from placement.request.terms import tags_in
from placement.tags.ahead import Sets
from placement.tags.groups import written

from . import comments
from .allocation import Allocation, Needs, allocate
from .alterations import Alteration, Alterations, Events, Sort
from .altering import CANNOT_ALTER, Altered, Alterer
from .chores import Chores, Surroundings
from .decisions import Decisions
from .evidence import Evidence
from .memory import Memory
from .pace import Pace
from .reading import Reader, View
from .tagger import Tagger
from .writes import Writes

# Of the period's time. Only a job that could preempt gets its fresh look beyond that.
_SHARE_OF_FRESH_LOOKS = 0.2


class Extent(enum.Enum):
    """How much of the server a period reads: the `WHOLE` of it, or only `OUR_JOBS`.

    A `REVIEW` is whole if one of those jobs has to be weighed.
    """

    OUR_JOBS = 1
    REVIEW = 2
    WHOLE = 3


@attr.frozen
class Next:
    """The times at which a period wants the next: for more work on our jobs, to review one, and to read all again."""

    was_whole: bool
    more_at: float
    review_at: float
    whole_at: float


class Period:
    """Runs periods, and keeps what it has worked out from one to the next."""

    def __init__(self, surroundings: Surroundings, connection: Connection) -> None:
        self._surroundings = surroundings
        self._state = surroundings.state
        self._connection = connection
        self.config = surroundings.config or _last_sound_config(connection)
        self._reader = Reader(connection, surroundings.commands.home, self.config)
        self._evidence = Evidence(self.config.period)
        self._decisions = Decisions(self._evidence)
        self._memory = Memory.read(self._state)
        self._pace = Pace()
        self._alterer = Alterer(self._pace, surroundings.commands, self._state)
        self.writes = Writes(self._state.folder, surroundings.pause)
        self._tagger = Tagger(self.writes, self._pace)
        self._chores = Chores(surroundings, self._pace)
        self._view: Optional[View] = None
        self._ahead: Sets = {}
        self._advice = comments.Advice()
        self._mended_at = 0
        self._no_fresh_look_until = 0.0
        self._arrays_aside: Set[str] = set()
        self._is_cycle_due = False

    def note_admins_change(self) -> None:
        """Make the next run catch up with what an admin has just changed."""
        self._pace.hurry()
        self._reader.forget_schedulers()

    def run(self, extent: Extent) -> Next:
        """Read the server, decide for each job, order the tags and alter the jobs. Return when the next run is due."""
        refused = self._state.refusals()
        view = self._read(extent)
        now = int(time.time())
        is_complete = self._decide(view, now)
        needs = Needs(self._decisions.current, self._ahead, self._alterer.refusals(as_owner=False).keys())
        allocation = allocate(view, needs, self._memory, self.config, now)
        self._state.save(Snapshot(view.cluster, allocation.offered, view.load))
        self._log_new_jobs(view)

        alterations = self._alterations(view, allocation, refused, now)
        # The write goes first, as a job waits for it. The server would be saving meanwhile, so alterations come later.
        write_at = None if refused and not view.is_whole else self._tagger.order(view, allocation)
        altered = self._alter_unless_saving(alterations)
        self._settle(refused, view, altered.made)
        back_at = self._follow_arrays(view, altered.made)
        if self._is_cycle_due:
            self._start_cycle(view)
        if view.is_whole and self._chores.do_all(view, self.config):
            self._start_cycle(view)
        self._remember(view, allocation)

        more_at = time.time() if altered.left or not is_complete else math.inf
        return Next(
            was_whole=view.is_whole,
            more_at=min(more_at, write_at or math.inf, back_at),
            review_at=self._review_at(view, altered.made),
            # The guard has seen something that we have not.
            whole_at=0 if refused and not view.is_whole else math.inf,
        )

    def _read(self, extent: Extent) -> View:
        last = self._view
        if last and not self.writes.withdraw():
            write = self.writes.await_save(self._connection)
            # The write may have mended what the guard has refused an array for.
            for name in filter(lambda name: "[" in name, self._state.refusals()):
                self._state.take(REFUSED + name)
            self._start_cycle(last)
            last = self._reader.tagging(last, write.ordered)
            self._tagger.check(write, last)
        view = self._read_all(last) if extent is Extent.WHOLE or last is None else self._reader.our_jobs(last)
        if not view.is_whole:
            self._decide(view, int(time.time()))
            is_review_due = extent is Extent.REVIEW and self._review_at(view, []) <= time.time()
            if is_review_due or self._needs_a_fresh_look(view):
                view = self._read_all(view)
        if last is None or view.cluster is not last.cluster:
            self._ahead = self.config.tags_ahead(view.cluster)
            # A new child follows an install, or the mending of whatever stopped the last one.
            self._mended_at = int(time.time()) + 1
        self._view = view
        return view

    def _read_all(self, last: Optional[View]) -> View:
        began = time.time()
        view = self._reader.everything(last)
        self._no_fresh_look_until = began + (time.time() - began) / _SHARE_OF_FRESH_LOOKS
        return view

    def _needs_a_fresh_look(self, view: View) -> bool:
        """Whether a job is about to get a tag for vnodes that only an old snapshot has shown to be free.

        If they are busy, the job would wait for a second write, or preempt others for nothing.
        """
        untagged = [job for job in view.our_jobs if not _has_its_tags(job, view)]
        unweighed = self._decisions.unweighed(untagged)
        if any(each.desired.option.context.could_preempt for each in unweighed):
            return True
        return bool(unweighed) and time.time() >= self._no_fresh_look_until

    def _decide(self, view: View, now: int) -> bool:
        """Says whether every job has had its turn."""
        derived = written(self._memory.derived, view.tagging, view.cluster)
        site = Site(view.cluster, view.load, attr.evolve(view.tagging, derived=derived), self.config)
        jobs = [job for job in view.our_jobs if job.alterable or job.is_reservation]
        self._evidence.see_tags(set(view.tagging.tags), now)
        self._alterer.forget_failures(jobs)
        is_complete = self._decisions.update(jobs, site, now, is_load_new=view.is_whole)
        if view.is_whole:
            tagged = [job for job in jobs if _has_its_tags(job, view)]
            self._advice.update(tagged, self._decisions.current, site, now)
        return is_complete

    def _alterations(
        self, view: View, allocation: Allocation, refused: Mapping[str, str], now: int
    ) -> List[Alteration]:
        decisions = self._decisions
        never = {name: comments.never_runs(each, self.config) for name, each in decisions.current.items()}
        events = Events(
            refused={name: reason for name, reason in refused.items() if reason != JUST_ALTERED},
            mended_at=self._mended_at,
            denied=self._alterer.refusals(as_owner=True),
            comments={
                **self._advice.texts,
                **{name: text for name, text in never.items() if text},
                **decisions.problems,
            },
            unalterable=self._alterer.refusals(as_owner=False).keys(),
        )
        alterations = Alterations(view, allocation, events, self._tagger.unwritable(view), now)
        found = []
        for job in filter(lambda job: job.alterable, view.our_jobs):
            try:
                found.append(alterations.of(job, decisions.current.get(job.id)))
            except Exception as error:
                decisions.fail(job, None, error)
        return [each for each in found if each]

    def _alter_unless_saving(self, alterations: List[Alteration]) -> Altered:
        if self.writes.is_pending and self.writes.is_taken_soon():
            return Altered([], left=bool(alterations))
        altered = self._alterer.alter(alterations, self._connection)
        for each in altered.made:
            self._is_cycle_due |= each.sort is not Sort.COMMENT
            if each.story:
                self._surroundings.log_job(each.job.id, each.story)
        return altered

    def _settle(self, refused: Mapping[str, str], view: View, made: List[Alteration]) -> None:
        """The guard's note stays for as long as its job is in the scheduler's way."""
        in_the_way = {job.id for job in view.our_jobs if job.is_eligible} - {each.job.id for each in made}
        known = {job.id for job in view.our_jobs}
        for name, reason in refused.items():
            if reason == JUST_ALTERED or (name not in in_the_way and (name in known or view.is_whole)):
                # The scheduler has taken the job to be running, and kept others off its vnodes.
                self._is_cycle_due |= self._state.take(REFUSED + name)

    def _follow_arrays(self, view: View, made: List[Alteration]) -> float:
        """The end of a wait starts no cycle if the array has begun. Gives the time at which the next one ends."""
        ends = {job.id: job.execution_time for job in view.our_jobs if job.is_array and job.state == "W"}
        for each in made:
            if each.job.is_array and each.attributes.get("Execution_Time"):
                ends[each.job.id] = int(each.attributes["Execution_Time"])
        self._is_cycle_due |= bool(self._arrays_aside - ends.keys())
        self._arrays_aside = set(ends)
        return min((end + 1 for end in ends.values() if end), default=math.inf)

    def _start_cycle(self, view: View) -> None:
        self._connection.start_cycle(view.schedulers)
        self._is_cycle_due = False

    def _review_at(self, view: View, made: List[Alteration]) -> float:
        """A job whose tag is not on the vnodes has not had its chance yet."""
        if any(each.resources for each in made):
            return 0
        return self._decisions.review_at([job for job in view.our_jobs if _has_its_tags(job, view)])

    def _remember(self, view: View, allocation: Allocation) -> None:
        unalterable = self._alterer.refusals(as_owner=False)
        problems = {
            **view.live.problems,
            **self._chores.problems,
            **self._tagger.problems,
            **{name: CANNOT_ALTER + message for name, message in unalterable.items()},
            **self._decisions.problems,
        }
        for subject, problem in problems.items():
            if self._memory.problems.get(subject) != problem:
                self._surroundings.log(problem if problem.startswith(subject) else f"{subject}: {problem}")
        self._memory = Memory(
            allocation.idle_since, problems, dict(allocation.wanted.derived), sorted(allocation.over_limit)
        )
        self._memory.save(self._state)

    def _log_new_jobs(self, view: View) -> None:
        """The guard has done so for those that it has let start. Only a whole period sees all."""
        jobs: List[Job] = [job for job in view.our_jobs if not job.is_reservation]
        records = Records(self._state)
        logged = records.logged()
        new = [job for job in jobs if job.number not in logged]
        for job in new:
            if not job.is_guarded or (job.alterable and job.state != "B"):
                self._surroundings.log_job(job.id, trail.compiled(job))
        if view.is_whole and jobs:
            records.note_logged(Logged(max(job.number for job in jobs)))
        elif new:
            records.note_logged(Logged(logged.up_to, [*logged.later, *(job.number for job in new)]))


def _has_its_tags(job: Job, view: View) -> bool:
    return tags_in(job.resources["select"]) <= view.tagging.tags.keys()


def _last_sound_config(connection: Connection) -> Config:
    """The server shows it to users, and so still has it when the state folder has been deleted."""
    summary = SiteSummary.shown_in(ServerSettings(server=connection.server()))
    if summary is None:
        raise Error("the site's config is broken. Run: nodefilter install --config FILE")
    return summary.config
