"""Refusing a job whose `pbs.same` and its kin contradict each other, or ask for more than a select can say."""

from typing import Dict, List, Sequence, Set

from nodefilter.conditions import Rule, Same
from nodefilter.errors import Error, excerpt
from placement.capacity.cluster import Cluster
from placement.request.same import label, spelt
from placement.request.select import MAX_CHUNKS

from .chunks import ChunkSpec


def check_rules(specs: Sequence[ChunkSpec], cluster: Cluster) -> None:
    """Raise `Error` if a job's `pbs.same`, `pbs.distinct` and `pbs.atmost` conflict or do not fit in a select."""
    named: Dict[str, Same] = {}
    unlike: Set[str] = set()
    spread = set()
    for spec in set(specs):
        resolved = cluster.resolved(spec.filter)
        for alternative in (each for alternatives in resolved for each in alternatives):
            unlike.update(map(label, alternative.unlike))
            for same in alternative.same:
                _check_one_rule(named.setdefault(label(same), same), same)
        # Each filter may take any of its alternatives.
        together = [max((_of(Rule.DISTINCT, each.same) for each in alternatives), key=len) for alternatives in resolved]
        distinct = {same for each in together for same in each}
        _check_distinct(spec, distinct)
        if distinct:
            spread.add(spec)
        few = {same for alternatives in resolved for each in alternatives for same in _of(Rule.ATMOST, each.same)}
        if len({same.resource for same in few}) < len(few):
            raise Error("a chunk can have only one pbs.atmost for each resource.")
    for name in sorted(unlike):
        if name not in named or not named[name].is_one_value:
            resource, _, group = name.partition(".")
            wanted = excerpt(f"{resource}==pbs.same" + (f".{group}" if group else ""))
            raise Error(f"{wanted.replace('==', '!=')} has no value to differ from. Give another chunk {wanted}.")
    total = sum(spec.chunk.count if spec in spread else 1 for spec in specs) if spread else 0
    if total > MAX_CHUNKS:
        raise Error(
            f"pbs.distinct writes each chunk as a specification of its own. A select may have at most {MAX_CHUNKS:,}, "
            f"and this one would have {total:,}."
        )


def _of(rule: Rule, sames: Sequence[Same]) -> List[Same]:
    return [same for same in sames if same.rule is rule]


def _check_one_rule(first: Same, second: Same) -> None:
    if first != second:
        both = " and ".join(sorted(excerpt(spelt(each)) for each in (first, second)))
        raise Error(
            f"{both} are one group with two meanings. Keep one, or end one in .a to give it a group of its own."
        )


def _check_distinct(spec: ChunkSpec, distinct: Set[Same]) -> None:
    if len(distinct) > 1:
        raise Error("a chunk can have only one pbs.distinct. Keep the one with the fewest values.")
    if distinct and spec.has_layout:
        raise Error("pbs.distinct does not go with ranks= or whole_node=. Give the count and ncpus= yourself.")
