"""Whether the vnodes that a job is about to get satisfy its original request."""

import collections
import functools
import itertools
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.conditions import Alternative, Condition, Resource, Same
from nodefilter.errors import excerpt
from nodefilter.values import ResourceType, Value
from placement.capacity.cluster import Cluster
from placement.request.same import agree, label, shown_value

from .chunks import ChunkSpec, PlannedChunk
from .search import Choice, choices

HOST = Resource("host", ResourceType.STRING)
_AMOUNTS = (Resource("ncpus", ResourceType.LONG), Resource("mem", ResourceType.SIZE))
_MOST_COMBINATIONS = 256

ValueOn = Callable[[str, Resource], Optional[Value]]


@attr.frozen
class Placed:
    """One chunk of a part. `given` has the amounts that it gets, and is empty if PBS will take them from the select."""

    planned: PlannedChunk
    vnodes: Tuple[str, ...]
    given: Dict[str, float]


def first_excluded(condition: Condition, vnodes: Sequence[str], value: ValueOn) -> Optional[str]:
    return next((vnode for vnode in vnodes if not condition.holds(functools.partial(value, vnode))), None)


def filter_fault(
    specs: Sequence[ChunkSpec], job_wide: Sequence[str], placed: Sequence[Placed], cluster: Cluster, value: ValueOn
) -> Optional[str]:
    """Any alternative and any one value will do, not only those of the binding: an operator may choose with qrun."""
    vnodes: List[Dict[str, None]] = [{} for _ in specs]
    for each in placed:
        vnodes[each.planned.source].update(dict.fromkeys(each.vnodes))
    picks = {
        (text, each.planned.source): pick
        for each in placed
        for text, pick in zip(each.planned.filter.filters, each.planned.filter.picks)
    }
    options = []
    for choice in choices(specs, job_wide, cluster):
        scope = [vnode for number in choice.specs for vnode in vnodes[number]]
        pick = max(0, picks.get((choice.text, choice.specs[0]), 0))
        ordered = choice.alternatives[pick:] + choice.alternatives[:pick]
        holding = [each for each in ordered if first_excluded(each.condition, scope, value) is None]
        if not holding:
            return _mismatch(choice, scope, vnodes, value)
        if all(each.same for each in holding):
            options.append([(each, scope) for each in holding])
    faults = (_disagreement(combination, value) for combination in itertools.product(*options))
    first = next(faults)
    return first if first and all(itertools.islice(faults, _MOST_COMBINATIONS)) else None


def _mismatch(choice: Choice, scope: List[str], vnodes: List[Dict[str, None]], value: ValueOn) -> str:
    text = excerpt(choice.text, 200)
    for vnode in scope:
        if all(first_excluded(each.condition, [vnode], value) for each in choice.alternatives):
            number = next(number for number in choice.specs if vnode in vnodes[number])
            return f"{excerpt(vnode)} does not match the filter of chunk {number + 1} ({text})."
    return f"the vnodes are not all of one alternative ({text})."


def _disagreement(combination: Sequence[Tuple[Alternative, List[str]]], value: ValueOn) -> Optional[str]:
    named: Dict[Same, List[str]] = {}
    for alternative, scope in combination:
        for same in alternative.same:
            named.setdefault(same, []).extend(scope)
    for same, scope in named.items():
        if not agree(same.resource, [value(vnode, same.resource) for vnode in scope]):
            return f"the vnodes differ in {excerpt(label(same))}, which the job asks to be the same."
    return None


def same_in_fact(placed: Sequence[Placed], cluster: Cluster, value: ValueOn) -> Dict[str, str]:
    """For each `pbs.same` of the binding on which the vnodes agree, the value that they have."""
    values: Dict[Same, List[Any]] = {}
    for each in placed:
        for same, _ in cluster.bound_values(each.planned.filter):
            values.setdefault(same, []).extend(value(vnode, same.resource) for vnode in each.vnodes)
    agreed = {same: own for same, own in values.items() if agree(same.resource, own)}
    return {
        label(same): shown_value(same, str(min(set(own[0]).intersection(*own) if isinstance(own[0], tuple) else own)))
        for same, own in agreed.items()
    }


def layout_faults(spec: ChunkSpec, placed: Sequence[Placed], cluster: Cluster, value: ValueOn) -> Iterator[str]:
    """For the chunks of one wish that has layout keys."""
    ranks: collections.Counter[Optional[Value]] = collections.Counter()
    for each in placed:
        ranks[value(each.vnodes[0], HOST)] += int(each.planned.chunk.get("mpiprocs") or 1)
        for resource in _AMOUNTS:
            asked = each.planned.chunk.get(resource.name)
            if asked and each.given and cluster.checks(resource.name) and _short(resource, asked, each.given):
                yield f"{excerpt(each.vnodes[0])} would give less than the layout's {resource.name}={excerpt(asked)}."
    if spec.ranks and not spec.ranks.least <= sum(ranks.values()) <= spec.ranks.most:
        yield f"the select has {sum(ranks.values())} ranks, which is not what ranks= asks for."
    for host, number in ranks.items():
        if spec.ranks and number > spec.ranks.ceiling:
            yield f"{excerpt(str(host))} would get {number} ranks, and ranks_per_node is {spec.ranks.ceiling}."


def _short(resource: Resource, asked: str, given: Dict[str, float]) -> bool:
    wanted = resource.read(asked)
    return isinstance(wanted, (int, float)) and given.get(resource.name, 0) < wanted
