"""What PBS does with a job after the hooks: defaults, its own checks, limits, and routing."""

import operator
import re
from typing import Dict, Iterator, Mapping, Optional, Sequence, Tuple

from nodefilter.errors import Error, did_you_mean, excerpt
from nodefilter.values import Number, ResourceType, format_size, read_size
from pbs_hooks.qsub.old_style import chunk_resources, convert_nodes, single_chunk
from pbs_hooks.server.times import read_duration
from placement.capacity.cluster import LAYOUT_RESOURCES, Cluster
from placement.capacity.queues import Queue
from placement.request.layout import LAYOUT_KEYS
from placement.request.select import FILTER_KEYS, Chunk, format_select, parse_select
from placement.request.terms import is_term, without_terms

_PBS_SIZE = re.compile(r"[0-9]+[kmgtp]?[bw]?", re.IGNORECASE)
_TIMES = ("walltime", "cput", "pcput", "soft_walltime", "min_walltime", "max_walltime")
_MOST_HOPS = 10


def enqueued(resources: Mapping[str, str], name: str, cluster: Cluster) -> Tuple[Queue, Dict[str, str]]:
    """The queue that the job ends up in, and its resources there. Raises `Error` if PBS would refuse it."""
    _check_job_wide(resources, cluster)
    known = [each for each, queue in cluster.queues.items() if each == queue.name and not queue.reserved]
    if known and name.partition("@")[0] not in cluster.queues:
        missing = f"the unknown queue '{excerpt(name)}'" if name else "a job without -q, as there is no default queue"
        raise Error(f"PBS would refuse {missing}. {did_you_mean(name, known)}")
    return _through(resources, cluster.queue(name), cluster, _MOST_HOPS)


def _through(resources: Mapping[str, str], queue: Queue, cluster: Cluster, hops: int) -> Tuple[Queue, Dict[str, str]]:
    filled = _with_defaults(resources, queue, cluster)
    chunks = parse_select(filled["select"])
    _check_chunks(chunks, cluster)
    fault = next(_over_limits(filled, chunks, queue, cluster), None) if queue.enabled else "it is not enabled"
    if fault:
        raise Error(f"PBS would refuse the job for the queue {queue.name}: {fault}.")
    if not queue.routes or not hops:
        return queue, filled
    refusals = []
    for name in queue.routes:
        try:
            if name not in cluster.queues:
                raise Error(f"{excerpt(name)} is on another server, which cannot be judged from here.")
            return _through(resources, cluster.queues[name], cluster, hops - 1)
        except Error as error:
            refusals.append(str(error))
    raise Error("\n  ".join([f"no destination of the queue {queue.name} would take the job.", *refusals]))


def _with_defaults(resources: Mapping[str, str], queue: Queue, cluster: Cluster) -> Dict[str, str]:
    """A limit is also the default, for a job that does not name its resource."""
    filled = {**queue.most, **queue.defaults, **resources}
    if "min_walltime" in resources and "walltime" not in resources:
        filled.pop("walltime", None)
    if "nodes" in resources and "select" not in resources:
        filled["select"], filled["place"] = convert_nodes(resources, cluster.inventory)
    elif "select" not in filled:
        terms = {name: text for name, text in filled.items() if is_term(name)}
        filled["select"] = format_select([single_chunk(filled, cluster.inventory).with_values(terms)])
    return filled


def _check_job_wide(resources: Mapping[str, str], cluster: Cluster) -> None:
    beside = list(chunk_resources(resources, cluster.inventory))
    if "nodes" in resources:
        beside.append("nodes")
    if "select" in resources and beside:
        raise Error(f"PBS would refuse -l {beside[0]}= beside a select. Put it in the chunks.")
    if "place" in resources and "select" not in resources:
        raise Error("PBS would refuse place= without select=.")
    shortest = read_duration(resources.get("min_walltime", ""))
    longest = read_duration(resources.get("max_walltime", ""))
    if "max_walltime" in resources and "min_walltime" not in resources:
        raise Error("PBS would refuse max_walltime= without min_walltime=.")
    if shortest is not None and longest is not None and shortest > longest:
        raise Error("PBS would refuse a min_walltime that is above max_walltime.")


def _check_chunks(chunks: Sequence[Chunk], cluster: Cluster) -> None:
    if not any(chunk.count for chunk in chunks):
        raise Error("PBS would refuse a select of no chunks.")
    types = {**cluster.inventory.schema.types, **dict.fromkeys(LAYOUT_RESOURCES, ResourceType.LONG)}
    for chunk in chunks:
        keys = [field.key for field in chunk.fields]
        for field in without_terms(chunk).fields:
            if field.key not in types:
                advice = did_you_mean(field.key, [*types, *FILTER_KEYS, *LAYOUT_KEYS])
                raise Error(f"PBS would refuse the unknown resource '{excerpt(field.key)}'. {advice}")
            if keys.count(field.key) > 1:
                raise Error(f"PBS would refuse '{field.key}' twice in one chunk.")
            if types[field.key] is ResourceType.SIZE and not _PBS_SIZE.fullmatch(field.value):
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number, such as 1536mb.")
            if types[field.key] is ResourceType.LONG and not field.value.isdigit():
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number.")


def _amount(name: str, text: str) -> Optional[Number]:
    return read_duration(text) if name in _TIMES else read_size(text)


def _over_limits(
    resources: Mapping[str, str], chunks: Sequence[Chunk], queue: Queue, cluster: Cluster
) -> Iterator[str]:
    filled = [queue.filled(chunk) for chunk in chunks]
    for word, limits, is_beyond in (("most", queue.most, operator.gt), ("least", queue.least, operator.lt)):
        # The limits on walltime also hold for both ends of a job that shrinks to fit.
        ends = dict.fromkeys(("min_walltime", "max_walltime"), limits.get("walltime", ""))
        for name, text in {**limits, **ends}.items():
            asked = _asked(name, resources, filled, cluster)
            limit = _amount(name, text)
            if asked is not None and limit is not None and is_beyond(asked, limit):
                written = resources[name] if name in _TIMES else _shown_like(text, asked)
                yield f"its {name} is {excerpt(written)}, and must be at {word} {text}"


def _asked(name: str, resources: Mapping[str, str], chunks: Sequence[Chunk], cluster: Cluster) -> Optional[Number]:
    """By the whole job. PBS sums a consumable resource over the chunks."""
    if name == "nodect":
        return sum(chunk.count for chunk in chunks)
    definition = cluster.inventory.table.definitions.get(name)
    is_summed = name == "mpiprocs" or (definition is not None and definition.consumable)
    asking = [chunk for chunk in chunks if chunk.get(name)]
    if is_summed and asking:
        return sum(chunk.count * (read_size(chunk.get(name) or "0") or 0) for chunk in asking)
    return _amount(name, resources.get(name, ""))


def _shown_like(limit: str, amount: Number) -> str:
    return format_size(amount) if limit[-1].isalpha() else f"{amount:,}"
