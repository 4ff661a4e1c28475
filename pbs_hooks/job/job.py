"""A queued job, as the runjob and periodic hooks see it."""

import hashlib
import re
from typing import Dict, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.grammar import KEYWORDS
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, WAIT_KEY
from placement.capacity.cluster import Cluster
from placement.marks.tagging import untagged
from placement.planner.chunks import ChunkSpec, PlannedChunk, read_specs, same_labels
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, TAG_KEY, Chunk, format_select, parse_select, unquoted

from .stored import ChunkChoice, StoredPlan, StoredRequest

_DURATION = re.compile(r"(?:(?:([0-9]{1,6}):)?([0-9]{1,6}):)?([0-9]{1,9})")


@attr.frozen
class JobChunks:
    """A job's request, and the specifications of its select as it is now. If `reshaped`, a hook has split those."""

    request: Request
    specs: Tuple[ChunkSpec, ...]
    planned_chunks: Tuple[PlannedChunk, ...]
    binding: StoredPlan
    reshaped: bool

    def reopened(self, cluster: Cluster) -> Tuple[ChunkSpec, ...]:
        """The wishes with their choices open again, and with what others have changed in the chunks since."""
        if self.reshaped:
            return tuple(ChunkSpec(planned.chunk.without(TAG_KEY), planned.filter) for planned in self.planned_chunks)
        first = {planned.source: planned for planned in reversed(self.planned_chunks)}
        return tuple(attr.evolve(spec, chunk=untagged(first[n], spec, cluster)) for n, spec in enumerate(self.specs))


@attr.frozen
class Job:
    """`state` is qstat's letter. `schedselect` is the select with PBS's defaults filled in."""

    id: str
    owner: str
    state: str
    queue: str
    resources: Dict[str, str]
    schedselect: str
    execution_time: Optional[int] = None
    eligible_since: Optional[int] = None

    @property
    def is_ours(self) -> bool:
        return any(self.resources.get(key) for key in (REQUEST_KEY, *FILTER_KEYS))

    @property
    def is_subjob(self) -> bool:
        return "[" in self.id and "[]" not in self.id

    @property
    def alterable(self) -> bool:
        # The scheduler places a subjob by its parent's select, so changing its own would only mislead.
        return self.state in "QHWB" and not self.is_subjob

    @property
    def digest(self) -> str:
        """Changes when someone alters what a new select would be built on."""
        texts = [self.queue, *(self.resources.get(key) for key in ("select", "place", REQUEST_KEY, PLAN_KEY))]
        return hashlib.sha256(ascii(texts).encode()).hexdigest()[:8]

    def record(self) -> StoredRequest:
        text = self.resources.get(REQUEST_KEY)
        return StoredRequest.decode(text) if text else StoredRequest(Request(None))

    def _request(self, aliases: Mapping[str, str]) -> Request:
        if any(self.resources.get(word) for word in KEYWORDS):
            raise Error("qsub cut this job's filter while nodefilter was off. Submit the job again.")
        request = self.record().request
        # A job-wide filter can also come from a queue's defaults, which PBS applies after queuejob.
        late = tuple(unquoted(self.resources[key]) for key in FILTER_KEYS if self.resources.get(key))
        if set(late) <= set(request.filters):
            return request
        return attr.evolve(request, filters=request.filters + late).using({**aliases, **dict(request.aliases)})

    def job_chunks(self, cluster: Cluster, aliases: Mapping[str, str]) -> JobChunks:
        request, chunks = self._request(aliases), parse_select(self.resources["select"])
        written = (
            request.chunks() if request.select else [each.without(TAG_KEY, *self.record().added) for each in chunks]
        )
        chunk_filter = request.chunk_filters() if request.select else request.chunk_filters() * len(chunks)
        specs = read_specs(written, chunk_filter, cluster, cluster.queue(self.queue), laid_out=bool(request.select))
        stored = self.resources.get(PLAN_KEY) or self.record().binding
        binding = StoredPlan.decode(stored, same_labels(chunk_filter, cluster)) if stored else StoredPlan()
        chosen = binding.chosen or tuple(map(ChunkChoice, range(len(specs))))
        narrowed = [attr.evolve(specs[each.source].filter, picks=each.picks, bound=each.bound) for each in chosen]
        reshaped = len(chosen) != len(chunks)
        if reshaped and (len(set(narrowed)) > 1 or any(spec.ranks for spec in specs)):
            raise Error(
                f"the filters were written for {len(chosen)} chunk specifications, and the select now has "
                f"{len(chunks)}. Submit the job again."
            )
        at = [0] * len(chunks) if reshaped else range(len(chunks))
        planned_chunks = tuple(PlannedChunk(chosen[n].source, chunk, narrowed[n]) for n, chunk in zip(at, chunks))
        return JobChunks(request, specs, planned_chunks, binding, reshaped)

    def with_select(self, chunks: Sequence[Chunk]) -> Dict[str, str]:
        """The resource to set so that the job has this select. One that PBS generates gets its tag job-wide."""
        now = parse_select(self.resources["select"])
        generated = self.record().request.select is None and "nodes" not in self.resources
        tag = chunks[0].get(TAG_KEY)
        only_tag = [chunk.without(TAG_KEY) for chunk in chunks] == [now[0].without(TAG_KEY)]
        if generated and tag and only_tag and now[0].get(TAG_KEY) == self.resources.get(TAG_KEY):
            return {TAG_KEY: tag}
        return {"select": format_select(chunks)}


def read_duration(text: str) -> Optional[int]:
    found = _DURATION.fullmatch(text)
    hours, minutes, seconds = map(int, found.groups("0")) if found else (0, 0, 0)
    return hours * 3600 + minutes * 60 + seconds if found else None


def hold_out_seconds(resources: Mapping[str, str]) -> int:
    text = resources.get(WAIT_KEY) or "0"
    seconds = read_duration(text)
    if seconds is None:
        raise Error(f"{WAIT_KEY}={excerpt(text)} is not a time. Write it like {WAIT_KEY}=01:30:00.")
    return seconds
