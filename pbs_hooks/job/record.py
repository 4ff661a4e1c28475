"""All that we know of a job: its request, its plan and our wait. `stored` has the formats in which it keeps them."""

import hashlib
from typing import AbstractSet, Hashable, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from nodefilter.grammar import KEYWORDS
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, WAIT_KEY
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.planner.chunks import ChunkSpec, PlannedChunk, read_specs, same_labels, unplanned, uses_layout
from placement.request.chunk_filter import OPEN, ChunkFilter
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select, unquoted
from placement.request.terms import terms_in, without_terms

from .job import Job, hold_out_seconds
from .migration import with_labels_encoded
from .stored import ChunkChoice, StoredPlan, StoredRequest

# What an alteration of ours is built on.
_DIGESTED = ("select", "place", "walltime", "min_walltime", WAIT_KEY, *FILTER_KEYS, REQUEST_KEY, PLAN_KEY)

# Bindings, each with the number of its whole alternative.
Tried = AbstractSet[Tuple[int, Hashable]]


def digest(job: Job) -> str:
    """Return a short text that changes whenever someone alters the job in a way that we must not undo."""
    resources = [job.resources.get(key) for key in _DIGESTED]
    return hashlib.sha256(ascii([job.queue, job.execution_time, *resources]).encode()).hexdigest()[:8]


@attr.frozen
class Record:
    """A `job` in its `queue`, with the `request` that its owner wrote, read as `specs`.

    `present` are the chunks that it has, and a new request has none yet. If it `is_fixed` they are not to be chosen
    again, as when another hook has reshaped them. The period adds what it has seen: that the scheduler has found no
    room for the job, so that it `is_passed_over`, and the bindings on which it was `tried` in vain. A new reservation
    has a `window`: its start and its length.
    """

    job: Job
    queue: Queue
    request: Request
    specs: Tuple[ChunkSpec, ...]
    present: Tuple[PlannedChunk, ...] = ()
    plan: StoredPlan = StoredPlan()
    is_fixed: bool = False
    is_passed_over: bool = False
    tried: Tried = frozenset()
    window: Optional[Tuple[int, Optional[int]]] = None

    @classmethod
    def of(cls, job: Job, cluster: Cluster, aliases: Mapping[str, str]) -> "Record":
        """Read a job that the server has. Raises `Error` if what it has stored does not fit its select."""
        select = parse_select(job.resources["select"])
        request = _request_in_effect(job, aliases).imposing(cluster.queue(job.queue).required, aliases)
        specs = _specs(request, select, job, cluster)
        plan = _plan(job, specs, cluster)
        present = _paired(select, plan.choices(len(specs)), specs, cluster)
        is_reshaped = len(select) != len(plan.choices(len(specs))) or not _has_its_ranks(present, specs)
        return cls(job, cluster.queue(job.queue), request, specs, present, plan, is_fixed=is_reshaped)

    @property
    def is_new(self) -> bool:
        """Whether this is a request that is coming in, and so has no chunks yet."""
        return not self.present

    @property
    def is_reservation(self) -> bool:
        return self.window is not None or self.job.is_reservation

    @property
    def alternative(self) -> int:
        """The whole alternative that the job has, counted from 0."""
        return self.plan.alternative or 0

    @property
    def is_bound(self) -> bool:
        """Whether we have chosen anything for the job, which the scheduler cannot choose otherwise."""
        if self.request.alternatives or any(map(self._is_laid_out, self.present)):
            return True
        return any(each.bound or set(each.picks) - {OPEN} for each in self.plan.chosen)

    def _is_laid_out(self, planned: PlannedChunk) -> bool:
        """Chunks of one rank leave the layout to the scheduler."""
        spec = self.specs[planned.source]
        return spec.whole_node or (spec.ranks is not None and planned.chunk.get("mpiprocs") != "1")

    @property
    def own_place(self) -> str:
        """The job's `place` without our `group=`. It is empty if the job has only its queue's default."""
        return self.job.resources.get("place", "") if self.is_new else own_place_of(self.job, self.queue)

    def holds_out(self, now: int) -> bool:
        """Say whether the job keeps to its first choice, busy or not, as its `node_filter_wait` is not over."""
        job = self.job
        waited = now - (job.eligible_since or now) if job.is_eligible else 0
        return not self.is_reservation and waited < hold_out_seconds(job.resources)

    def open_specs(self, cluster: Cluster) -> Tuple[ChunkSpec, ...]:
        """Return the specs with their choices open again, and with what others have changed in the chunks since."""
        if self.is_new:
            return self.specs
        if self.is_fixed:
            return tuple(ChunkSpec(without_terms(planned.chunk), planned.filter) for planned in self.present)
        first = {planned.source: planned for planned in reversed(self.present)}
        counts = dict.fromkeys(first, 0)
        for planned in self.present:
            counts[planned.source] += planned.chunk.count
        specs = []
        for number, spec in enumerate(self.specs):
            chunk = unplanned(first[number], spec, cluster)
            if not spec.ranks and chunk.count != counts[number]:
                chunk = attr.evolve(chunk, written_count=str(counts[number]))
            specs.append(attr.evolve(spec, chunk=chunk))
        return tuple(specs)


def own_place_of(job: Job, queue: Queue) -> str:
    """Return the job's `place` without our `group=`. It is empty if the job has only its queue's default.

    PBS does not say whether a value is a default, so the request notes the place that the owner wrote. A job without
    that note may still have got one from a site's hook, which shows by differing from the default.
    """
    plan = job.resources.get(PLAN_KEY) or ""
    grouping = StoredPlan.decode(plan).grouping if StoredPlan.is_grouped(plan) else None
    if grouping and grouping.place is not None:
        return "" if grouping.is_default else grouping.place
    place = job.resources.get("place", "")
    return place if place != queue.default_place or job.stored_request().place else ""


def is_select_made_by_pbs(job: Job) -> bool:
    """Say whether the job's select is left to PBS.

    PBS makes one from the job-wide resources of a job that has none, and takes our term along.
    """
    if "select" not in job.resources:
        return True
    terms = terms_in(job.resources["select"])
    had_none = job.stored_request().request.select is None and bool(terms or REQUEST_KEY in job.resources)
    return had_none and terms <= job.resources.keys()


def request_to_store(job: Job) -> StoredRequest:
    """Return the job's stored request, or make one from its select if it has stored none.

    A job that has only the site's filters has stored none so far.
    """
    if job.resources.get(REQUEST_KEY) or is_select_made_by_pbs(job):
        return job.stored_request()
    return StoredRequest(Request(format_select(map(without_terms, parse_select(job.resources["select"])))))


def _request_in_effect(job: Job, aliases: Mapping[str, str]) -> Request:
    if any(job.resources.get(word) for word in KEYWORDS):
        raise Error("qsub cut this job's filter while nodefilter was off. Submit the job again.")
    # PBS gives the job its queue's default after the hooks, and another after a qmove.
    in_effect = (unquoted(job.resources[key]) for key in FILTER_KEYS if job.resources.get(key))
    return request_to_store(job).request.imposing(in_effect, aliases)


def _specs(request: Request, select: Sequence[Chunk], job: Job, cluster: Cluster) -> Tuple[ChunkSpec, ...]:
    queue = cluster.queue(job.queue)
    if request.select:
        has_layout = any(uses_layout(chunk, cluster) for chunk in request.chunks())
        return read_specs(request.chunks(), request.chunk_filters(), cluster, queue, "allow" if has_layout else None)
    written = [without_terms(chunk).without(*job.stored_request().added) for chunk in select]
    return read_specs(written, request.chunk_filters() * len(select), cluster, queue, None)


def _plan(job: Job, specs: Sequence[ChunkSpec], cluster: Cluster) -> StoredPlan:
    text = job.resources.get(PLAN_KEY) or job.stored_request().plan
    plan = StoredPlan.decode(with_labels_encoded(text, same_labels(specs, cluster))) if text else StoredPlan()
    if not plan.is_noted:
        return plan
    return attr.evolve(plan, chosen=tuple(attr.evolve(each, picks=()) for each in plan.chosen), is_noted=False)


def _paired(
    select: Sequence[Chunk], choices: Sequence[ChunkChoice], specs: Sequence[ChunkSpec], cluster: Cluster
) -> Tuple[PlannedChunk, ...]:
    """Filters go with chunk specifications by position. Another hook may split or merge those that are all alike."""
    filters = [_as_chosen(specs[each.source].filter, each, cluster) for each in choices]
    if len(choices) == len(select):
        return tuple(PlannedChunk(each.source, *pair) for each, pair in zip(choices, zip(select, filters)))
    if len(set(filters)) > 1 or any(spec.has_layout for spec in specs):
        raise Error(
            f"the filters were written for {len(choices)} chunk specifications, and the select now has "
            f"{len(select)}. Submit the job again."
        )
    return tuple(PlannedChunk(choices[0].source, chunk, filters[0]) for chunk in select)


def _as_chosen(chunk_filter: ChunkFilter, choice: ChunkChoice, cluster: Cluster) -> ChunkFilter:
    """A pick may be for the filter of the job's former queue, which had more alternatives."""
    picks = choice.picks
    if any(pick >= len(alternatives) for pick, alternatives in zip(picks, cluster.resolved(chunk_filter))):
        picks = picks[: len(chunk_filter.own)]
    return attr.evolve(chunk_filter, picks=picks, bound=choice.bound)


def _has_its_ranks(present: Sequence[PlannedChunk], specs: Sequence[ChunkSpec]) -> bool:
    """It has more if another hook has added a spare node, and must then keep that."""
    for number, spec in enumerate(specs):
        own = (each.chunk for each in present if each.source == number)
        if spec.ranks and not spec.ranks.allows(sum(chunk.count * int(chunk.get("mpiprocs") or 1) for chunk in own)):
            return False
    return True
