"""What PBS does with a job after the hooks: defaults, its own checks, limits, and routing."""

import itertools
import operator
from typing import Dict, Iterator, Mapping, Optional, Sequence, Tuple

from nodefilter.conditions import items_of
from nodefilter.errors import Error, did_you_mean, excerpt
from nodefilter.values import Number, ResourceType, format_size, read, read_number, read_size
from pbs_hooks.qsub.old_style import convert_nodes, single_chunk
from pbs_hooks.qsub.values import check_resource, is_of_type
from pbs_hooks.server.times import read_duration
from placement.capacity.cluster import LAYOUT_RESOURCES, Cluster
from placement.capacity.limits import applying, summed
from placement.capacity.queues import Limit, Queue
from placement.request.layout import LAYOUT_KEYS
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select
from placement.request.terms import is_term, without_terms

from .owners import groups_of, is_on_list

_MOST_HOPS = 10
_TIMES = ("walltime", "cput", "pcput", "soft_walltime", "min_walltime", "max_walltime")
_BUILT_IN_TEXTS = {
    **dict.fromkeys(("arch", "host", "vnode", "place", "software", "site", "accelerator_model"), "string"),
    **dict.fromkeys(("vntype", "aoe", "eoe"), "string_array"),
    "accelerator": "boolean",
}
_WHOSE = {"u": "one user", "g": "one group", "p": "one project", "o": "all jobs together"}


def check_chunks(chunks: Sequence[Chunk], cluster: Cluster) -> None:
    """Raise `Error` if PBS would refuse a select: it has no chunks, or an unknown, repeated or malformed resource."""
    if not any(chunk.count for chunk in chunks):
        raise Error("PBS would refuse a select of no chunks.")
    for chunk in chunks:
        keys = [field.key for field in chunk.fields]
        for field in without_terms(chunk).fields:
            resource_type = cluster.type_of(field.key)
            if resource_type is None:
                known = [*cluster.inventory.schema.types, *LAYOUT_RESOURCES, *FILTER_KEYS, *LAYOUT_KEYS]
                raise Error(
                    f"PBS would refuse the unknown resource '{excerpt(field.key)}'. {did_you_mean(field.key, known)}"
                )
            if keys.count(field.key) > 1:
                raise Error(f"PBS would refuse '{field.key}' twice in one chunk.")
            check_resource(field.key, resource_type.value, field.value)


def routed(
    resources: Mapping[str, str], user: str, queue: Queue, cluster: Cluster, hops: int = _MOST_HOPS
) -> Tuple[Queue, Dict[str, str]]:
    """Return the queue that a job ends up in, and its resources there. Raises `Error` if PBS would refuse it."""
    filled = _with_defaults(resources, queue, cluster)
    beyond = itertools.chain(
        over_limits(filled, parse_select(filled["select"]), queue, cluster),
        over_alone(queue.queued_limits, filled, user, queue, cluster),
    )
    fault = _turned_away(user, queue) or next(beyond, None)
    if fault:
        raise Error(f"PBS would refuse the job for the queue {queue.name}: {fault}.")
    if not queue.routes or not hops:
        return queue, filled
    refusals = []
    for name in queue.routes:
        try:
            if name not in cluster.queues:
                raise Error(f"{excerpt(name)} is on another server, which cannot be judged from here.")
            return routed(resources, user, cluster.queues[name], cluster, hops - 1)
        except Error as error:
            refusals.append(str(error))
    raise Error("\n  ".join([f"no destination of the queue {queue.name} would take the job.", *refusals]))


def likely_destination(
    resources: Mapping[str, str], chunks: Sequence[Chunk], user: str, queue: Queue, cluster: Cluster
) -> Queue:
    """Return the queue that PBS will route a job to, or the routing queue itself if no destination seems to take it."""
    try:
        return (
            routed({**resources, "select": format_select(chunks)}, user, queue, cluster)[0] if queue.routes else queue
        )
    except Error:
        return queue


def _with_defaults(resources: Mapping[str, str], queue: Queue, cluster: Cluster) -> Dict[str, str]:
    """A limit is also the default, for a job that does not name its resource."""
    most = {name: text for name, text in queue.most.items() if name not in ("select", "place")}
    filled = {**most, **queue.defaults, **resources}
    if "min_walltime" in resources and "walltime" not in resources:
        filled.pop("walltime", None)
    if "nodes" in resources and "select" not in resources:
        filled["select"], filled["place"] = convert_nodes(resources, cluster.inventory)
    elif "select" not in filled:
        terms = {name: text for name, text in filled.items() if is_term(name)}
        filled["select"] = format_select([single_chunk(filled, cluster.inventory).with_values(terms)])
    return filled


def _turned_away(user: str, queue: Queue) -> Optional[str]:
    """Why the queue takes no job of this user's at all. A user without a name is taken to be on every list."""
    if not queue.enabled:
        return "it is not enabled"
    if user and queue.users is not None and not is_on_list(user, queue.users):
        return f"{excerpt(user)} is not in its acl_users"
    if user and queue.user_groups is not None and set(queue.user_groups).isdisjoint(groups_of(user)):
        return f"no group of {excerpt(user)} is in its acl_groups"
    return None


def _amount(name: str, text: str) -> Optional[Number]:
    if name in _TIMES:
        return read_duration(text)
    return read_number(text) if text.startswith("-") else read_size(text)


def over_limits(resources: Mapping[str, str], chunks: Sequence[Chunk], queue: Queue, cluster: Cluster) -> Iterator[str]:
    """Give each reason why the queue's `resources_max` or `resources_min` would not let the job in."""
    filled = [queue.filled(chunk) for chunk in chunks]
    for word, limits, is_beyond in (("most", queue.most, operator.gt), ("least", queue.least, operator.lt)):
        # The limits on walltime also hold for both ends of a job that shrinks to fit.
        ends = dict.fromkeys(("min_walltime", "max_walltime"), limits.get("walltime", ""))
        for name, text in {**limits, **ends}.items():
            kind = queue.types.get(name) or _BUILT_IN_TEXTS.get(name)
            if kind:
                yield from _beyond_text(name, ResourceType(kind), resources.get(name, ""), word, text)
                continue
            asked = _asked(name, resources, filled, cluster)
            limit = _amount(name, text)
            if asked is not None and limit is not None and is_beyond(asked, limit):
                yield f"its {name} is {_shown(name, asked, resources, cluster)}, and must be at {word} {text}"


def _beyond_text(name: str, resource_type: ResourceType, asked: str, word: str, limit: str) -> Iterator[str]:
    """PBS orders strings by their bytes. To it a boolean or an array that differs is too low, and never too high."""
    if not asked or not is_of_type(resource_type.value, asked):
        return
    fact = f"its {name} is {excerpt(asked)}"
    if resource_type is ResourceType.STRING:
        if asked > limit if word == "most" else asked < limit:
            yield f"{fact}, and must be at {word} {excerpt(limit)}"
    elif word == "least" and not set(items_of(read(resource_type, asked))) <= set(items_of(read(resource_type, limit))):
        yield f"{fact}, and must be {excerpt(limit)} (resources_min)"


def over_alone(
    limits: Sequence[Limit], resources: Mapping[str, str], user: str, queue: Queue, cluster: Cluster
) -> Iterator[str]:
    """Describe each of the limits on several jobs together that this job is over by itself."""
    filled = [queue.filled(chunk) for chunk in parse_select(resources["select"])] if limits else []
    for limit in applying(limits, user):
        name = limit.resource
        asked = _asked(name, resources, filled, cluster)
        is_ignored = limit.attribute == "resources_available" and not cluster.checks(name)
        if limit.is_firm and not is_ignored and name not in _TIMES and asked is not None and asked > limit.amount:
            where = f"the queue {limit.queue}" if limit.queue else "the server"
            amount, most = (_shown(name, each, resources, cluster) for each in (asked, limit.amount))
            yield f"its {name} is {amount}, and {where} allows {_WHOSE[limit.whose[0]]} {most} ({limit.attribute})"


def _asked(name: str, resources: Mapping[str, str], chunks: Sequence[Chunk], cluster: Cluster) -> Optional[Number]:
    """Return how much of a resource the whole job asks for. PBS sums a consumable resource over the chunks."""
    definition = cluster.inventory.table.definitions.get(name)
    is_summed = name == "mpiprocs" or (definition is not None and definition.consumable)
    if name == "nodect" or (is_summed and any(chunk.get(name) for chunk in chunks)):
        return summed(chunks, name)
    return _amount(name, resources.get(name, ""))


def _shown(name: str, amount: Number, resources: Mapping[str, str], cluster: Cluster) -> str:
    if name in _TIMES:
        return excerpt(resources[name])
    is_size = cluster.type_of(name) is ResourceType.SIZE or resources.get(name, "")[-1:].isalpha()
    return format_size(amount) if is_size else f"{amount:,}"
