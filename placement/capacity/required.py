"""The filters that a site requires of the jobs of a queue, or of all jobs."""

import functools
from typing import Mapping

import attr

from nodefilter import Error, parse
from nodefilter.aliases import aliases_used
from nodefilter.syntax import Both, Either, Negation, Node, Word, alternatives
from placement.request.chunk_filter import Pairs

from .cluster import Cluster

EVERY_QUEUE = "*"


def spelt_out(text: str, aliases: Mapping[str, str]) -> str:
    """Write a filter with the definition of each alias in place of its name.

    A job keeps the aliases that it was submitted with, and what the site requires must not follow those.

    >>> spelt_out("new and mem>=64gb", {"new": "model==bro|sky"})
    'model==bro|sky and mem>=64gb'
    """
    return str(_expanded(_only_alternative(text), aliases_used([parse(text)], aliases)))


def _only_alternative(text: str) -> Node:
    first, *others = alternatives(parse(text))
    if others:
        raise Error("'else' makes no sense here. Use 'or'.")
    return first


def _expanded(node: Node, aliases: Mapping[str, str]) -> Node:
    if isinstance(node, Word) and node.text.lower() in aliases:
        return _expanded(_only_alternative(aliases[node.text.lower()]), aliases)
    if isinstance(node, Negation):
        return Negation(_expanded(node.operand, aliases))
    if isinstance(node, (Both, Either)):
        return type(node)(tuple(_expanded(operand, aliases) for operand in node.operands))
    return node


def requiring(cluster: Cluster, require: Pairs, aliases: Pairs) -> Cluster:
    """Give each queue of a cluster its `required` filters. `require` pairs the name of a queue, or `*`, with a filter.

    A filter that does not fit the cluster, as when its resource has been deleted, is left out. `doctor` reports it.
    """
    if not require and not any(queue.required for queue in cluster.queues.values()):
        return cluster
    return _requiring(cluster, require, aliases)


@functools.lru_cache(maxsize=2)
def _requiring(cluster: Cluster, require: Pairs, aliases: Pairs) -> Cluster:
    spelt = {name: spelt_out(text, dict(aliases)) for name, text in require}
    filters = {name: text for name, text in spelt.items() if _is_usable(text, cluster)}
    queues = {}
    for key, queue in cluster.queues.items():
        texts = [filters[name] for name in (EVERY_QUEUE, queue.name) if name in filters]
        queues[key] = attr.evolve(queue, required=dict.fromkeys(texts))
    if queues == cluster.queues:
        return cluster
    return Cluster(cluster.inventory, cluster.scheduled, queues, cluster.hidden)


def _is_usable(text: str, cluster: Cluster) -> bool:
    """Whether the filter says of each vnode, by itself, if it matches."""
    try:
        (resolved,) = cluster.alternatives(text, ())
    except Error:
        return False
    return not resolved.same and not resolved.unlike
