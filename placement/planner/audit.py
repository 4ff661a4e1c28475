"""Whether the vnodes that a job is about to get satisfy its original request."""

import collections
import functools
import itertools
from typing import Any, Counter, Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Alternative, Condition, Resource, Same
from nodefilter.errors import excerpt
from nodefilter.values import ResourceType, Value, read_size
from placement.capacity.cluster import Cluster
from placement.request.chunk_filter import OPEN, SAME_SIZE
from placement.request.layout import WHOLE_NODE_TAKES
from placement.request.same import agree, breach, label, shown_value

from .choices import Choice, choices, with_picks
from .chunks import ChunkSpec, PlannedChunk
from .placed import HOST, Placed, ValueOn

_AMOUNTS = (Resource("ncpus", ResourceType.LONG), Resource("mem", ResourceType.SIZE))
_MOST_COMBINATIONS = 256

# An alternative, and the vnodes of each chunk that it applies to, by the chunk's position.
_Held = Tuple[Alternative, Dict[int, Tuple[str, ...]]]


@attr.frozen
class Audit:
    """Checks the vnodes that PBS has chosen for a job against what its owner asked for.

    `value` gives a vnode's resource as it is now.
    """

    cluster: Cluster
    value: ValueOn

    def keeps_to_binding(self, placed: Sequence[Placed]) -> bool:
        """Say whether each chunk has the alternative, the values and the amounts that were chosen for it."""
        conditions = {id(each.planned): self.cluster.condition(each.planned.filter) for each in placed}
        return all(
            self._holds(conditions[id(each.planned)], each.vnodes) and not any(self._shortfalls(each))
            for each in placed
        )

    def with_picks_in_fact(
        self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], placed: Sequence[Placed]
    ) -> Sequence[Placed]:
        """Return the chunks with each `else` set to the first alternative that all of its vnodes match.

        Call it only for vnodes in which `filter_faults` has found nothing.
        """
        picks: Dict[Tuple[str, int], int] = {}
        for choice in choices(specs, job_wide, self.cluster):
            if len(choice.alternatives) > 1:
                scope = [vnode for each in placed if each.planned.source in choice.specs for vnode in each.vnodes]
                holding = (pick for pick, each in enumerate(choice.alternatives) if self._holds(each.condition, scope))
                picks.update(dict.fromkeys([(choice.text, number) for number in choice.specs], next(holding, OPEN)))

        @functools.lru_cache(maxsize=None)
        def picked(planned: PlannedChunk) -> PlannedChunk:
            return attr.evolve(planned, filter=with_picks(planned.filter, planned.source, picks))

        return [attr.evolve(each, planned=picked(each.planned)) for each in placed] if picks else placed

    def filter_faults(
        self, specs: Sequence[ChunkSpec], job_wide: Sequence[str], placed: Sequence[Placed]
    ) -> Iterator[str]:
        """Give a sentence that says how the vnodes break the job's filters, or nothing if they do not.

        Any alternative and any one value will do, not only those that we chose, as an operator may choose by qrun.
        """
        vnodes: List[Dict[str, None]] = [{} for _ in specs]
        chunks: List[Dict[int, Tuple[str, ...]]] = [{} for _ in specs]
        picks = {}
        for position, each in enumerate(placed):
            vnodes[each.planned.source].update(dict.fromkeys(each.vnodes))
            chunks[each.planned.source][position] = each.vnodes
            for text, pick in zip(each.planned.filter.filters, each.planned.filter.picks):
                picks[text, each.planned.source] = max(0, pick)
        options: List[List[_Held]] = []
        for choice in choices(specs, job_wide, self.cluster):
            scope = [vnode for number in choice.specs for vnode in vnodes[number]]
            pick = picks.get((choice.text, choice.specs[0]), 0)
            bound_first = choice.alternatives[pick:] + choice.alternatives[:pick]
            holding = [each for each in bound_first if self._holds(each.condition, scope)]
            if not holding:
                yield self._mismatch(choice, vnodes)
                return
            # An alternative that asks nothing of other chunks is the best that the filter could have taken.
            if all(each.same or each.unlike for each in holding):
                own = {position: chunk for number in choice.specs for position, chunk in chunks[number].items()}
                options.append([(each, own) for each in holding])
        disagreements = map(self._disagreement, itertools.product(*options))
        first = next(disagreements)
        if first and all(itertools.islice(disagreements, _MOST_COMBINATIONS)):
            yield first

    def _holds(self, condition: Condition, vnodes: Sequence[str]) -> bool:
        return all(condition.holds(functools.partial(self.value, vnode)) for vnode in vnodes)

    def _mismatch(self, choice: Choice, vnodes: List[Dict[str, None]]) -> str:
        text = excerpt(choice.text, 200)
        for number in choice.specs:
            for vnode in vnodes[number]:
                if not any(self._holds(each.condition, [vnode]) for each in choice.alternatives):
                    return f"{excerpt(vnode)} does not match the filter of chunk {number + 1} ({text})."
        return f"the vnodes are not all of one alternative ({text})."

    def _disagreement(self, combination: Sequence[_Held]) -> Optional[str]:
        # By their positions, as a chunk may name a group in several filters.
        named: Dict[Same, Dict[int, Tuple[str, ...]]] = {}
        unlike: Dict[Same, List[str]] = {}
        for alternative, chunks in combination:
            for same in alternative.same:
                named.setdefault(same, {}).update(chunks)
            for same in alternative.unlike:
                unlike.setdefault(same, []).extend(vnode for chunk in chunks.values() for vnode in chunk)
        for same, own in named.items():
            values = [[self.value(vnode, same.resource) for vnode in chunk] for chunk in own.values()]
            others = [self.value(vnode, same.resource) for vnode in unlike.get(Same(same.resource, same.group), ())]
            fault = breach(same, values, others)
            if fault:
                return fault
        return None

    def same_in_fact(self, placed: Sequence[Placed]) -> Dict[str, str]:
        """Return the value that the vnodes turn out to have for each `pbs.same` and its kin, by its label.

        One that allows several values gets them all, with commas between. One that asks for a single value is left out
        if the vnodes disagree.
        """
        values: Dict[Same, List[Any]] = {}
        for each in placed:
            for same in self.cluster.sames(each.planned.filter):
                values.setdefault(same, []).extend(self.value(vnode, same.resource) for vnode in each.vnodes)
        shown = {}
        for same, own in values.items():
            if not same.is_one_value:
                shown[label(same)] = ",".join(dict.fromkeys(map(str, own)))
            elif agree(same.resource, own):
                shared = set(own[0]).intersection(*own) if isinstance(own[0], tuple) else own
                shown[label(same)] = shown_value(same, str(min(shared)))
        return shown

    def layout_faults(self, spec: ChunkSpec, placed: Sequence[Placed]) -> Iterator[str]:
        """Give a sentence for each way in which the chunks of one spec break its layout keys.

        A chunk may get too few cores or too little memory, a host too many ranks, or `whole_node` only part of a host.
        """
        ranks: Counter[Optional[Value]] = collections.Counter()
        for each in placed:
            ranks[self.value(each.vnodes[0], HOST)] += int(each.planned.chunk.get("mpiprocs") or 1)
            yield from self._shortfalls(each)
            if spec.whole_node:
                yield from self._leftovers(each)
        if spec.ranks is None:
            return
        for host, number in ranks.items():
            if number > spec.ranks.ceiling:
                yield f"{excerpt(str(host))} would get {number} ranks, and ranks_per_node is {spec.ranks.ceiling}."

    def _shortfalls(self, placed: Placed) -> Iterator[str]:
        for resource in _AMOUNTS:
            asked = placed.planned.chunk.get(resource.name)
            if not asked or not placed.given or not self.cluster.checks(resource.name):
                continue
            amount = resource.read(asked)
            if isinstance(amount, (int, float)) and placed.given.get(resource.name, 0) < amount:
                yield f"{excerpt(placed.vnodes[0])} would give less than the layout's {resource.name}={excerpt(asked)}."

    def _leftovers(self, placed: Placed) -> Iterator[str]:
        """Give a sentence for each resource of which a `whole_node` chunk would not get all that its host has."""
        for name in WHOLE_NODE_TAKES:
            definition = self.cluster.inventory.table.definitions.get(name)
            if definition is None or not definition.consumable:
                continue
            has = self.value(placed.vnodes[0], Resource(name, definition.type, whole_host=True))
            asked = read_size(placed.planned.chunk.get(name) or "0") or 0
            if isinstance(has, (int, float)) and has > asked * (SAME_SIZE if name == "mem" else 1):
                yield f"the host of {excerpt(placed.vnodes[0])} has more {name} than the job would get of it."
