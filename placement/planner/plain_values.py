"""Saying a filter in plain resources alone, so that it holds on machines which do not exist yet."""

import itertools
from typing import Dict, Iterator, Optional, Sequence

from nodefilter import conditions as c
from nodefilter.values import ResourceType, Value
from placement.capacity.cluster import Cluster
from placement.request.select import Chunk

# A filter with more ways than this is tried on its first ones.
MOST_WAYS = 16

# Strings and booleans by the names of their resources, as a chunk would ask for them.
Values = Dict[str, str]


def ways_to_meet(condition: c.Condition, cluster: Cluster) -> Iterator[Values]:
    """Give the values that each branch of the condition names, in the order in which they were written.

    `model in [hb,hc] and ib` gives `model=hb:ib=True`, and then `model=hc:ib=True`. A branch may ask for more than
    its values say, which `is_implied` tells.
    """
    return itertools.islice(_ways(condition, cluster), MOST_WAYS)


def _ways(condition: c.Condition, cluster: Cluster) -> Iterator[Values]:
    if isinstance(condition, c.AnyOf):
        for operand in condition.operands:
            yield from _ways(operand, cluster)
    elif isinstance(condition, c.All):
        ways: Sequence[Values] = [{}]
        for operand in condition.operands:
            joined = (_joined(*pair) for pair in itertools.product(ways, ways_to_meet(operand, cluster)))
            ways = list(itertools.islice((each for each in joined if each is not None), MOST_WAYS))
        yield from ways
    else:
        yield from list(_named_values(condition, cluster)) or [{}]


def _joined(first: Values, second: Values) -> Optional[Values]:
    """None if they contradict each other."""
    both = {**first, **second}
    return both if first.items() <= both.items() else None


def _named_values(condition: c.Condition, cluster: Cluster) -> Iterator[Values]:
    is_negated = isinstance(condition, c.Not)
    test = condition.operand if isinstance(condition, c.Not) else condition
    if not isinstance(test, c.Equals) or not isinstance(test.subject, c.Resource):
        return
    for value in test.choices:
        if isinstance(value, bool):
            text = str(value != is_negated)
        elif isinstance(value, str) and not is_negated:
            text = value
        else:
            continue
        if cluster.is_plain_value(test.subject, text):
            yield {test.subject.name: text}


def is_implied(condition: c.Condition, chunk: Chunk, cluster: Cluster) -> bool:
    """Whether any new machine that has what the chunk asks for meets the condition.

    A new machine is taken to have none of the names that the condition excludes.
    """
    return _is_sure(condition, True, {resource.name: value for resource, value in cluster.asked(chunk)})


def _is_sure(condition: c.Condition, wanted: bool, asked: Dict[str, Value]) -> bool:
    """Whether the condition is sure to come out as `wanted`."""
    if isinstance(condition, c.Not):
        return _is_sure(condition.operand, not wanted, asked)
    if isinstance(condition, (c.All, c.AnyOf)):
        needs_all = isinstance(condition, c.All) == wanted
        return (all if needs_all else any)(_is_sure(each, wanted, asked) for each in condition.operands)
    resource = condition.subject
    if not isinstance(resource, c.Resource):
        return False
    if resource.name not in asked:
        return not wanted and resource.name in c.NAMING_RESOURCES and not isinstance(condition, c.IsSet)
    holds = condition.holds(lambda _: asked[resource.name])
    if resource.type.numeric:
        # The machine has this amount, or more.
        is_a_floor = isinstance(condition, c.Ordered) and condition.operator.startswith(">")
        return isinstance(condition, c.Ordered) and holds == wanted == is_a_floor
    # An array may have other items beside the one that is asked for.
    return holds == wanted and (holds or resource.type is not ResourceType.ARRAY)
