"""Finding the few changes that start a job soonest, and saying them."""

import shlex
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Sequence

import attr

from nodefilter.errors import Error
from pbs_hooks.check.prospect import Prospect
from pbs_hooks.server.calendars import Work
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.site import Site
from placement.capacity.bisection import first_passing
from placement.explain.start import roughly
from placement.planner.chunks import has_choices

from .changes import Ladder, ladders
from .trials import Trials, Waiting

_MOST_SUGGESTIONS = 3
# A later start is worth a change only if it halves the wait, and saves at least this much.
_LEAST_SECONDS_SAVED = 600


@attr.frozen
class Suggestion:
    """A `change` in words, with the -l `options` of the changed job, and those of them that are `altered`.

    The changed job would begin at `start`, which may be `now`. Its `kind` and its `size` are for ranking.
    """

    change: str
    options: str
    altered: str
    now: bool
    start: int
    kind: str
    size: float

    def as_data(self, job_id: str = "") -> Dict[str, Any]:
        """Give it as `--json` prints it. For a queued job, that includes the qalter."""
        data = {"options": self.options, "change": self.change, "now": self.now, "start": self.start}
        return {**data, "qalter": self._qalter(job_id)} if job_id else data

    def lines(self, now: int, job_id: str = "") -> List[str]:
        """Give it as a sentence, and below that the line to paste."""
        when = "now" if self.now else f"in about {roughly(self.start - now)}"
        return [f"To start {when}, {self.change}:", f"    {self._qalter(job_id) if job_id else self.options}"]

    def _qalter(self, job_id: str) -> str:
        return f"qalter {self.altered} {shlex.quote(job_id)}"


def suggestions(waiting: Waiting, site: Site, settings: ServerSettings, work: Work, now: int) -> List[Suggestion]:
    """Find up to three small changes that would start a job now or much earlier, the best first."""
    try:
        trials = Trials(waiting, site, settings, work, now)
        desired = trials.present.desired
        if desired is None or trials.present.start == now:
            return []
        every = ladders(waiting.draft, site, desired.option.context)
        search = _Search(waiting, trials, now, has_choices(desired.option.specs, site.cluster))
        return _best(list(search.climb(every)))
    except Error:
        # The verdict says what is wrong with the request.
        return []


def _best(found: Sequence[Suggestion]) -> List[Suggestion]:
    """Among those that start now, and then among the others, each kind of change comes once before any comes again."""
    ordered = sorted(found, key=lambda each: (each.start, each.size))

    def rank(position: int) -> Any:
        own = ordered[position]
        return (not own.now, sum(each.kind == own.kind for each in ordered[:position]), position)

    chosen = sorted(range(len(ordered)), key=rank)[:_MOST_SUGGESTIONS]
    return [ordered[position] for position in sorted(chosen)]


@attr.frozen
class _Search:
    """A queued job that `has_choices` keeps those that were made for it, unless a qalter gives its select again."""

    waiting: Waiting
    trials: Trials
    now: int
    has_choices: bool

    def climb(self, every: Iterable[Ladder]) -> Iterator[Suggestion]:
        """Give the smallest change of each ladder that starts the job now, or else much earlier."""
        for ladder in every:
            if not ladder.steps:
                continue
            found = self._first(ladder, self._starts_now) or self._first(ladder, self._is_much_earlier)
            if found:
                yield found
            if found or self._prospect(ladder, ladder.steps[-1]) is None:
                yield from self.climb(ladder.lesser)

    def _starts_now(self, prospect: Prospect) -> bool:
        return prospect.startable

    def _is_much_earlier(self, prospect: Prospect) -> bool:
        # A start that is now and is not certain depends on preempting other jobs.
        if prospect.start is None or (prospect.start <= self.now and not prospect.startable):
            return False
        before = self.trials.present.start
        if before is None:
            return True
        return before - prospect.start >= max(_LEAST_SECONDS_SAVED, prospect.start - self.now)

    def _prospect(self, ladder: Ladder, step: Any) -> Optional[Prospect]:
        return self.trials.prospect(ladder.change(step).draft)

    def _first(self, ladder: Ladder, is_enough: Callable[[Prospect], bool]) -> Optional[Suggestion]:
        def is_far_enough(step: Any) -> bool:
            """A change that is refused has gone too far, as below a queue's resources_min."""
            prospect = self._prospect(ladder, step)
            return prospect is None or is_enough(prospect)

        if not is_far_enough(ladder.steps[-1]):
            return None
        step = ladder.steps[first_passing(ladder.steps[:-1], is_far_enough)]
        prospect = self._prospect(ladder, step)
        if prospect is None or prospect.start is None:
            return None
        change = ladder.change(step)
        draft = self.trials.to_submit(change.draft)
        altered = " ".join(draft.options_since(self.waiting.draft, with_select=self.has_choices))
        return Suggestion(
            change.words, draft.options(), altered, prospect.startable, prospect.start, ladder.kind, change.size
        )
