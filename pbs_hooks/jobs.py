"""A queued job, as the runjob and periodic hooks see it."""

from typing import Dict, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error
from nodefilter.grammar import KEYWORDS
from placement.criteria import Criteria
from placement.request import Request
from placement.select import FILTER_KEYS, TAG_KEY, Chunk, format_select, parse_select, unquoted

from .names import REQUEST_KEY
from .record import Record


@attr.frozen
class Job:
    """`state` is qstat's letter."""

    id: str
    owner: str
    state: str
    resources: Dict[str, str]
    execution_time: Optional[int] = None

    @property
    def is_subjob(self) -> bool:
        return "[" in self.id and "[]" not in self.id

    @property
    def alterable(self) -> bool:
        # The scheduler places a subjob by its parent's select, so changing its own would only mislead.
        return self.state in "QHWB" and not self.is_subjob

    def record(self) -> Record:
        text = self.resources.get(REQUEST_KEY)
        return Record.decode(text) if text else Record(Request(None))

    def filtered_chunks(self, aliases: Mapping[str, str]) -> Tuple[Tuple[Chunk, Criteria], ...]:
        """Each specification of the select as it is now, with what its owner asked of it."""
        if any(self.resources.get(word) for word in KEYWORDS):
            raise Error("qsub cut this job's filter while nodefilter was off. Submit the job again.")
        request = self.record().request
        # A job-wide filter can also come from a queue's defaults, which PBS applies after queuejob.
        late = tuple(unquoted(self.resources[key]) for key in FILTER_KEYS if self.resources.get(key))
        if not set(late) <= set(request.filters):
            request = attr.evolve(request, filters=request.filters + late).using({**aliases, **dict(request.aliases)})
        chunks = parse_select(self.resources["select"])
        return tuple(zip(chunks, request.criteria_for(chunks)))

    def retagged(self, tags: Mapping[int, str]) -> Dict[str, str]:
        """The resource to set so that the specifications at these positions ask for these tags."""
        chunks = parse_select(self.resources["select"])
        generated = self.record().request.select is None and "nodes" not in self.resources
        if generated and len(chunks) == 1 and chunks[0].get(TAG_KEY) == self.resources.get(TAG_KEY):
            return {TAG_KEY: tags[0]}
        tagged = (chunk.with_values({TAG_KEY: tags[n]}) if n in tags else chunk for n, chunk in enumerate(chunks))
        return {"select": format_select(tagged)}
