"""A job that the server has, with its stored request and plan."""

import hashlib
import re
from typing import Dict, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.grammar import KEYWORDS
from pbs_hooks.config import Config
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY, WAIT_KEY
from pbs_hooks.server.pbsnodes import section
from pbs_hooks.server.times import read_duration, read_time
from placement.capacity.cluster import UNROUTED, Cluster
from placement.capacity.load import Load
from placement.capacity.outlook import Run
from placement.capacity.queues import Queue
from placement.capacity.timeline import FOREVER
from placement.planner.chunks import ChunkSpec, PlannedChunk, is_plain, read_specs, same_labels, unplanned
from placement.planner.context import Context
from placement.planner.spare import Spare, spare_for, with_spare
from placement.request.chunk_filter import ChunkFilter
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select, unquoted
from placement.request.terms import Terms, terms_in, without_terms

from .stored import ChunkChoice, StoredPlan, StoredRequest

# In place of qstat's letter, for a reservation.
_RESERVED = "reserved"
_QUEUED_SUBJOBS = re.compile(r"Queued:([0-9]+)")


@attr.frozen
class JobChunks:
    """A job's request as `specs`, and its select as it is now. If `reshaped`, another hook has split or merged that.

    `spare` is what the site has for a job like this one. Each spec may have got some of it.
    """

    request: Request
    specs: Tuple[ChunkSpec, ...]
    planned_chunks: Tuple[PlannedChunk, ...]
    stored_plan: StoredPlan
    reshaped: bool
    spare: Spare = ()

    @property
    def select(self) -> List[Chunk]:
        return [planned.chunk for planned in self.planned_chunks]

    def reopened(self, cluster: Cluster) -> Tuple[ChunkSpec, ...]:
        """The specs with their choices open again, and with what others have changed in the chunks since."""
        if self.reshaped:
            return tuple(ChunkSpec(without_terms(planned.chunk), planned.filter) for planned in self.planned_chunks)
        first = {planned.source: planned for planned in reversed(self.planned_chunks)}
        counts = dict.fromkeys(first, 0)
        for planned in self.planned_chunks:
            counts[planned.source] += planned.chunk.count
        specs = []
        for number, spec in enumerate(self.specs):
            chunk = unplanned(first[number], spec, cluster)
            if not spec.ranks and chunk.count != counts[number]:
                chunk = attr.evolve(chunk, written_count=str(counts[number]))
            specs.append(attr.evolve(spec, chunk=chunk))
        return tuple(specs)

    def sparing(self, spare: Spare, context: Context) -> "JobChunks":
        as_they_stand = self.specs if self.reshaped else self.reopened(context.cluster)
        chosen = spare_for(as_they_stand, self.request.filters, spare, context)
        specs = tuple(map(with_spare, self.specs, chosen))
        planned_chunks = []
        for planned in self.planned_chunks:
            narrowed = attr.evolve(specs[planned.source].filter, picks=planned.filter.picks, bound=planned.filter.bound)
            planned_chunks.append(attr.evolve(planned, filter=narrowed))
        return attr.evolve(self, specs=specs, planned_chunks=tuple(planned_chunks), spare=spare)


@attr.frozen
class Estimate:
    """The scheduler's, for a top job."""

    start: int
    exec_vnode: str


@attr.frozen
class Job:
    """`state` is qstat's letter. `schedselect` is the select with PBS's defaults filled in.

    An array has as many `waiting_copies` as queued subjobs.
    """

    id: str
    owner: str
    state: str
    queue: str
    resources: Dict[str, str]
    schedselect: str
    execution_time: Optional[int] = None
    eligible_since: Optional[int] = None
    comment: str = ""
    estimate: Optional[Estimate] = None
    waiting_copies: int = 1

    @classmethod
    def from_status(cls, name: str, attributes: Mapping[str, str]) -> "Job":
        """From what `qstat -f` or the IFL library gives."""
        resources = section(attributes, "Resource_List.")
        return cls(
            name,
            owner=attributes.get("Job_Owner", "").partition("@")[0],
            state=attributes.get("job_state", "?"),
            queue=attributes.get("queue", ""),
            resources=resources,
            schedselect=attributes.get("schedselect", resources.get("select", "1")),
            execution_time=read_time(attributes.get("Execution_Time")),
            eligible_since=read_time(attributes.get("etime")),
            comment=attributes.get("comment", ""),
            estimate=_estimate(attributes),
            waiting_copies=_waiting_copies(attributes),
        )

    @classmethod
    def from_reservation(cls, name: str, attributes: Mapping[str, str]) -> "Job":
        """It needs its marks and tags as a job does, and we cannot alter it."""
        listed = section(attributes, "Resource_List.")
        # One that is made by `pbs_rsub --job` has that job's resources.
        stored = listed.get(RESERVED_KEY) or listed.get(REQUEST_KEY, "")
        select = _before_shrinking(listed.get("select", "1"), stored)
        resources = {"select": select, REQUEST_KEY: stored, PLAN_KEY: listed.get(PLAN_KEY, "")}
        owner = attributes.get("Reserve_Owner", "").partition("@")[0]
        return cls(name, owner, _RESERVED, UNROUTED, resources, schedselect="")

    @property
    def is_ours(self) -> bool:
        """A plain job is, if we keep it off spare vnodes. Then all that it has of ours are its terms."""
        select = self.resources.get("select", "")
        return self.is_guarded or (not self.is_reservation and "nf_" in select and bool(terms_in(select)))

    @property
    def is_guarded(self) -> bool:
        return any(self.resources.get(key) for key in (REQUEST_KEY, *FILTER_KEYS))

    @property
    def number(self) -> int:
        """With which its id begins."""
        found = re.match("[0-9]+", self.id)
        return int(found.group()) if found else 0

    @property
    def is_reservation(self) -> bool:
        return self.state == _RESERVED

    @property
    def is_subjob(self) -> bool:
        return "[" in self.id and "[]" not in self.id

    @property
    def is_array(self) -> bool:
        return "[]" in self.id

    @property
    def array_id(self) -> str:
        """Of a subjob."""
        return self.id.partition("[")[0] + "[]" + self.id.partition("]")[2]

    @property
    def is_eligible(self) -> bool:
        """Whether the scheduler may start it, or one of its subjobs."""
        return self.state in ("Q", "B")

    @property
    def alterable(self) -> bool:
        # The scheduler places a subjob by its parent's select, so changing its own would only mislead.
        return self.state in ("Q", "H", "W", "B") and not self.is_subjob

    @property
    def is_in_our_wait(self) -> bool:
        """Whether its Execution_Time is one that we have set."""
        return bool(self.execution_time) and self.execution_time == self.stored_request().wait

    @property
    def digest(self) -> str:
        """Changes when someone alters what an alteration of ours would be built on."""
        resources = [self.resources.get(key) for key in ("select", "place", REQUEST_KEY, PLAN_KEY)]
        return hashlib.sha256(ascii([self.queue, self.execution_time, *resources]).encode()).hexdigest()[:8]

    def stored_request(self) -> StoredRequest:
        text = self.resources.get(REQUEST_KEY)
        return StoredRequest.decode(text) if text else StoredRequest(Request(None))

    def request_to_store(self) -> StoredRequest:
        """A job whose filter is only its queue's default has stored none so far."""
        if self.resources.get(REQUEST_KEY):
            return self.stored_request()
        chunks = map(without_terms, parse_select(self.resources["select"]))
        return StoredRequest(Request(format_select(chunks)))

    def chunks(self, cluster: Cluster, aliases: Mapping[str, str]) -> JobChunks:
        request = self._request(aliases)
        select = parse_select(self.resources["select"])
        specs = self._specs(request, select, cluster)
        plan = self._stored_plan(specs, cluster)
        choices = plan.chosen or tuple(map(ChunkChoice, range(len(specs))))
        filters = [_as_chosen(specs[each.source].filter, each, cluster) for each in choices]
        reshaped = len(choices) != len(select)
        if reshaped and (len(set(filters)) > 1 or any(spec.has_layout for spec in specs)):
            raise Error(
                f"the filters were written for {len(choices)} chunk specifications, and the select now has "
                f"{len(select)}. Submit the job again."
            )
        planned_chunks = []
        for number, chunk in enumerate(select):
            position = 0 if reshaped else number
            planned_chunks.append(PlannedChunk(choices[position].source, chunk, filters[position]))
        return JobChunks(request, specs, tuple(planned_chunks), plan, reshaped)

    def chunks_to_place(self, cluster: Cluster, config: Config) -> JobChunks:
        """They keep off spare vnodes too, which is no business of the guard's."""
        chunks = self.chunks(cluster, config.aliases)
        spare = config.keeping_off_spare(is_plain(chunks.request, cluster)) if config.spare.filters else ()
        if not spare or not self.is_ours or self.is_reservation:
            return chunks
        return chunks.sparing(spare, self.context(chunks, cluster, Load.empty(cluster.inventory), 0))

    def _request(self, aliases: Mapping[str, str]) -> Request:
        if any(self.resources.get(word) for word in KEYWORDS):
            raise Error("qsub cut this job's filter while nodefilter was off. Submit the job again.")
        # PBS gives the job its queue's default after the hooks, and another after a qmove.
        in_effect = (unquoted(self.resources[key]) for key in FILTER_KEYS if self.resources.get(key))
        return self.stored_request().request.imposing(in_effect, aliases)

    def _specs(self, request: Request, select: Sequence[Chunk], cluster: Cluster) -> Tuple[ChunkSpec, ...]:
        queue = cluster.queue(self.queue)
        if request.select:
            return read_specs(request.chunks(), request.chunk_filters(), cluster, queue, "allow")
        added = self.stored_request().added
        written = [without_terms(chunk).without(*added) for chunk in select]
        return read_specs(written, request.chunk_filters() * len(select), cluster, queue, None)

    def _stored_plan(self, specs: Sequence[ChunkSpec], cluster: Cluster) -> StoredPlan:
        text = self.resources.get(PLAN_KEY) or self.stored_request().plan
        if not text:
            return StoredPlan()
        return StoredPlan.decode(text, same_labels(specs, cluster))

    def context(self, chunks: Optional[JobChunks], cluster: Cluster, load: Load, now: int) -> Context:
        """As it would be without any group= of ours. A plain job has no `chunks`."""
        queue = cluster.queue(self.queue)
        place = self.place_without_ours(chunks, queue) if chunks else self.resources.get("place", "")
        return Context.of(cluster, queue, place, load, Run(self.owner, now, walltime_of(self.resources, queue)))

    def own_place(self, chunks: JobChunks, queue: Queue) -> str:
        """Empty if it has only its queue's. PBS does not say so, and we take it to be so if the two are equal."""
        grouping = chunks.stored_plan.grouping
        if grouping and grouping.place is not None:
            return "" if grouping.is_default else grouping.place
        place = self.resources.get("place", "")
        return "" if place == queue.default_place else place

    def place_without_ours(self, chunks: JobChunks, queue: Queue) -> str:
        if chunks.stored_plan.grouping is None:
            return self.resources.get("place", "")
        return self.own_place(chunks, queue) or queue.default_place

    def with_select(self, chunks: Sequence[Chunk]) -> Dict[str, str]:
        """The resources to set, or with "" to unset, so that the job has this select.

        A select that PBS makes from job-wide resources stays that way if it can, and gets its terms job-wide.
        """
        present = parse_select(self.resources["select"])
        old_terms = Terms.of(present[0]).resources()
        had_no_select = self.stored_request().request.select is None and (old_terms or REQUEST_KEY in self.resources)
        is_made_by_pbs = had_no_select and old_terms.keys() <= self.resources.keys()
        only_terms_differ = list(map(without_terms, chunks)) == [without_terms(present[0])]
        if is_made_by_pbs and only_terms_differ:
            return {**dict.fromkeys(old_terms, ""), **Terms.of(chunks[0]).resources()}
        job_wide = [name for name in old_terms if name in self.resources]
        return {**dict.fromkeys(job_wide, ""), "select": format_select(chunks)}


def _as_chosen(chunk_filter: ChunkFilter, choice: ChunkChoice, cluster: Cluster) -> ChunkFilter:
    """A pick may be for the filter of the job's former queue, which had more alternatives."""
    picks = choice.picks
    if any(pick >= len(alternatives) for pick, alternatives in zip(picks, cluster.resolved(chunk_filter))):
        picks = picks[: len(chunk_filter.own)]
    return attr.evolve(chunk_filter, picks=picks, bound=choice.bound)


def _before_shrinking(select: str, stored: str) -> str:
    """Filters go with specifications by position, so those that pbs_ralter has dropped from a select still count."""
    try:
        rewritten = StoredRequest.decode(stored).rewritten
    except Error:
        return select
    return rewritten if rewritten and select.count("+") < rewritten.count("+") else select


def _estimate(attributes: Mapping[str, str]) -> Optional[Estimate]:
    start = read_time(attributes.get("estimated.start_time"))
    exec_vnode = attributes.get("estimated.exec_vnode")
    return Estimate(start, exec_vnode) if start and exec_vnode else None


def _waiting_copies(attributes: Mapping[str, str]) -> int:
    found = _QUEUED_SUBJOBS.search(attributes.get("array_state_count", ""))
    return int(found.group(1)) if found else 1


def walltime_of(resources: Mapping[str, str], queue: Queue) -> int:
    """For how long a job needs its vnodes. The scheduler shrinks one with a min_walltime to fit."""
    filled = {**queue.most, **queue.defaults, **resources}
    seconds = read_duration(filled.get("min_walltime") or filled.get("walltime", ""))
    return FOREVER if seconds is None else max(1, seconds)


def hold_out_seconds(resources: Mapping[str, str]) -> int:
    text = resources.get(WAIT_KEY) or "0"
    seconds = read_duration(text)
    if seconds is None:
        raise Error(f"{WAIT_KEY}={excerpt(text)} is not a time. Write it like {WAIT_KEY}=01:30:00.")
    return seconds
