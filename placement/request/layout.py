"""The layout keys of a chunk, and the defaults for `ncpus` and `ompthreads`."""

import math
import re
from typing import Dict, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error, excerpt, plural
from nodefilter.values import read_size

from .amounts import count_in, size_in, whole_number, whole_size
from .gpu_keys import GPU_KEYS, GpuKeys, gpus_of, ratio_key, with_gpus
from .select import Chunk

_MEMORY_KEYS = ("mem_per_rank", "mem_per_core", "gigs_per_core")
LAYOUT_KEYS = (*_MEMORY_KEYS, "ranks", "ranks_per_node", "whole_node", *GPU_KEYS, "part")
OVERSUBSCRIPTION = ("allow", "reject", "correct")
# The resources that `ranks` works out for each node.
DERIVED = ("ncpus", "mpiprocs", "mem")
# Those of which `whole_node` takes all.
WHOLE_NODE_TAKES = ("ncpus", "ngpus", "mem")

_PART = re.compile(r"[A-Za-z0-9_]{1,64}")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_COUNTS = re.compile(r"[0-9]{1,9}(?:\|[0-9]{1,9})+")
_MOST_COUNTS = 32


@attr.frozen
class Ranks:
    """What a chunk with `ranks=` asks for: from `least` to `most` ranks, and what goes with each.

    Each rank takes `threads` cores and `mem` bytes, and a node gets at most `ceiling` ranks. If there are `counts`, as
    for `ranks=256|512`, only those will do. They are in descending order.

    A chunk has at least `least_cores` and `least_mem`. If its cores are fixed, it has `room` for only so many ranks.
    `mem_per_core` also goes with those of its cores that no rank uses.
    """

    least: int
    most: int
    ceiling: int
    threads: int
    mem: float
    counts: Tuple[int, ...] = ()
    gpu_keys: GpuKeys = GpuKeys()
    least_cores: int = 0
    least_mem: float = 0
    room: Optional[int] = None
    mem_per_core: float = 0

    def allows(self, ranks: int) -> bool:
        """Say whether the request allows this number of ranks in all."""
        return ranks in self.counts if self.counts else self.least <= ranks <= self.most

    def __str__(self) -> str:
        if self.counts:
            return "|".join(map(str, reversed(self.counts)))
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"

    @property
    def derived(self) -> Tuple[str, ...]:
        """The resources that it works out for each node."""
        return (*DERIVED, "ngpus") if self.gpu_keys.gpus else DERIVED

    def gpus(self, ranks: int) -> int:
        """Return how many GPUs the GPU keys give to so many ranks on one node."""
        return self.gpu_keys.gpus_for(ranks)

    def cores(self, ranks: int) -> int:
        """Return the `ncpus` of a chunk that has so many ranks."""
        return max(self.least_cores, self.taken_by(ranks)["ncpus"])

    def taken_by(self, ranks: int) -> Dict[str, int]:
        """Return the cores, memory and GPUs that so many ranks take on one node, before a chunk's minimums apply."""
        gpus = self.gpus(ranks)
        return {
            "ncpus": max(ranks * self.threads, gpus * self.gpu_keys.cores),
            "mem": math.ceil(max(ranks * self.mem, gpus * self.gpu_keys.mem)),
            "ngpus": gpus,
        }

    def chunk(self, template: Chunk, count: int, ranks: int, cores: int = 0) -> Chunk:
        """Fill in the template as `count` chunks of `ranks` ranks each, with at least `cores` cores."""
        cores = max(cores, self.cores(ranks))
        values = {"ncpus": str(cores), "mpiprocs": str(ranks), "ompthreads": str(self.threads)}
        memory = max(self.least_mem, self.taken_by(ranks)["mem"], cores * self.mem_per_core)
        if memory:
            values["mem"] = whole_size(memory)
        if self.gpus(ranks):
            values["ngpus"] = str(self.gpus(ranks))
        return attr.evolve(template.with_values(values), written_count=str(count))


def lay_out(
    chunk: Chunk, keys: Tuple[str, ...], defaults: Mapping[str, str], oversubscription: str
) -> Tuple[Chunk, Optional[Ranks]]:
    """Replace a chunk's layout `keys` with the resources that they imply, and return it with its `Ranks`, if any.

    With `ranks=` the resources depend on the nodes, so they are left to the planner.

    >>> from placement.request.select import parse_select
    >>> (chunk,) = parse_select("2:mpiprocs=4:mem_per_rank=2gb")
    >>> print(lay_out(chunk, LAYOUT_KEYS, {}, "allow")[0])
    2:mpiprocs=4:ncpus=4:ompthreads=1:mem=8gb
    """
    layout = _layout_of(chunk, keys)
    chunk = chunk.without(*keys)
    layout.pop("whole_node", None)
    if "ranks" in layout:
        return chunk, _ranks(chunk, layout, defaults)
    if "ranks_per_node" in layout:
        raise Error("ranks_per_node is a ceiling for ranks=. Add ranks=, or write mpiprocs= in its place.")
    chunk = _with_cores(with_gpus(chunk, layout, defaults), defaults, oversubscription, always=bool(layout))
    return _with_memory(chunk, layout, defaults), None


def _layout_of(chunk: Chunk, keys: Tuple[str, ...]) -> Dict[str, str]:
    """Return the chunk's layout keys with their values, except `part`, which only the execution hosts need."""
    given = [field for field in chunk.fields if field.key in keys]
    layout = {field.key: field.value for field in given}
    if len(layout) < len(given):
        raise Error("a layout key is given twice. Keep one.")
    part = layout.pop("part", None)
    if part is not None and not _PART.fullmatch(part):
        raise Error(f"part={excerpt(part)} is not a name of 1 to 64 letters, digits and _. Write it like part=sea_ice.")
    return layout


def _with_memory(chunk: Chunk, layout: Mapping[str, str], defaults: Mapping[str, str]) -> Chunk:
    key = next((key for key in layout if key in (*_MEMORY_KEYS, "mem_per_gpu")), None)
    if key is None:
        return chunk
    gpus = gpus_of(chunk, layout, defaults) if "mem_per_gpu" in layout else 0
    ranks = whole_number(chunk, "mpiprocs", defaults) or 1
    memory = whole_size(_memory(layout, ranks, whole_number(chunk, "ncpus", defaults) or 0, gpus))
    written = chunk.get("mem")
    if written is None:
        return chunk.with_values({"mem": memory})
    if whole_size(read_size(written) or 0) != memory:
        raise Error(f"mem={excerpt(written)} contradicts {key}, which gives {memory}. Keep one.")
    return chunk


def _with_cores(chunk: Chunk, defaults: Mapping[str, str], oversubscription: str, always: bool) -> Chunk:
    """Fill in `ncpus` and `ompthreads` to suit the ranks.

    Left to itself, PBS gives each rank `ncpus` threads, and a chunk one core whatever its ranks.
    """
    ranks = whole_number(chunk, "mpiprocs", defaults)
    threads = whole_number(chunk, "ompthreads", defaults)
    if not (ranks or threads or always):
        return chunk  # PBS's own defaults come to the same, and still follow the job from queue to queue.
    busy = (ranks or 1) * (threads or 1)
    cores = whole_number(chunk, "ncpus", {})
    added: Dict[str, int] = {}
    if cores is None:
        added["ncpus"] = cores = max(busy, whole_number(chunk, "ncpus", defaults) or 0)
    elif busy > cores and (ranks or threads) and oversubscription == "reject":
        raise Error(f"mpiprocs x ompthreads is {busy}, more than ncpus={cores}. Ask for ncpus={busy}, or leave it out.")
    elif busy > cores and (ranks or threads) and oversubscription == "correct":
        added["ncpus"] = cores = busy
    if ranks and threads is None:
        added["ompthreads"] = max(1, cores // ranks)
    return chunk.with_values({key: str(number) for key, number in added.items()})


def _memory(layout: Mapping[str, str], ranks: int, cores: int, gpus: int) -> float:
    factors = {"mem_per_rank": ranks, "mem_per_core": cores, "gigs_per_core": cores, "mem_per_gpu": gpus}
    totals = {key: size_in(layout, key) * factors[key] for key in layout if key in factors}
    if len(set(totals.values())) > 1:
        raise Error(" but ".join(f"{key} gives {whole_size(total)}" for key, total in totals.items()) + ". Keep one.")
    return max(totals.values(), default=0)


def _ranks(chunk: Chunk, layout: Mapping[str, str], defaults: Mapping[str, str]) -> Ranks:
    if chunk.written_count:
        raise Error("ranks= works out the number of chunks, so it takes no count. Remove the count, or use mpiprocs=.")
    for key, instead in zip(DERIVED, ("ompthreads", "ranks_per_node", "mem_per_rank")):
        if chunk.get(key) is not None:
            raise Error(f"ranks= works out {key} for each node. Remove {key}, or use {instead}=.")
    counts = _counts(layout["ranks"])
    found = _RANGE.fullmatch(f"{counts[-1]}-{counts[0]}" if counts else layout["ranks"])
    least, most = (int(found.group(1)), int(found.group(2) or found.group(1))) if found else (0, 0)
    if not 0 < least <= most:
        raise Error(
            f"ranks={excerpt(layout['ranks'])} is not a number from 1 up or a range. Write ranks=16 or ranks=4-12."
        )
    ceiling = min(most, count_in(layout, "ranks_per_node") or most)
    threads = whole_number(chunk, "ompthreads", defaults)
    return _with_amounts(Ranks(least, most, ceiling, threads or 1, 0, counts), chunk, layout, defaults)


def _with_amounts(ranks: Ranks, chunk: Chunk, layout: Mapping[str, str], defaults: Mapping[str, str]) -> Ranks:
    """Return the `Ranks` with the cores, memory and GPUs that go with each rank."""
    keys = GpuKeys.of(layout)
    if keys.gpus and chunk.get("ngpus") is not None:
        raise Error(f"ranks= and {ratio_key(layout)} work out ngpus for each node. Remove ngpus.")
    # The GPUs of the least that a node can hold. Without a ratio, each node has the chunk's own.
    gpus = keys.gpus or (gpus_of(chunk, layout, defaults) if keys.cores or keys.mem else 0)
    cores = gpus * keys.cores
    if keys.gpus and cores and whole_number(chunk, "ompthreads", defaults) is None:
        ranks = attr.evolve(ranks, threads=max(1, cores // keys.ranks))
    if 0 < cores < keys.ranks * ranks.threads:
        raise Error(
            f"cores_per_gpu={keys.cores} is too few for {plural(keys.ranks, 'rank')} of "
            f"{plural(ranks.threads, 'thread')} on {plural(gpus, 'GPU')}. Raise it, or leave it out."
        )
    _memory(layout, keys.ranks, cores or keys.ranks * ranks.threads, gpus)
    per_core = size_in(layout, "mem_per_core") or size_in(layout, "gigs_per_core")
    keys = attr.evolve(keys, mem=keys.mem or per_core * keys.cores)
    per_rank = size_in(layout, "mem_per_rank") or per_core * ranks.threads
    least_cores = cores or whole_number(chunk, "ncpus", defaults) or 0
    room = cores // ranks.threads if cores and not keys.gpus else None
    return attr.evolve(
        ranks,
        mem=per_rank,
        gpu_keys=keys,
        least_cores=least_cores,
        least_mem=gpus * keys.mem,
        room=room,
        mem_per_core=per_core,
    )


def _counts(text: str) -> Tuple[int, ...]:
    if text.count("|") >= _MOST_COUNTS:
        raise Error(f"ranks= takes at most {_MOST_COUNTS} counts. Give fewer, or a range such as ranks=4-12.")
    if "|" in text and not _COUNTS.fullmatch(text):
        raise Error(f"ranks={excerpt(text)} is not a list of numbers. Write it like ranks=256|512|1024.")
    return tuple(sorted(set(map(int, text.split("|"))), reverse=True)) if "|" in text else ()


def wants_whole_node(chunk: Chunk, keys: Tuple[str, ...]) -> bool:
    """Say whether the chunk has `whole_node=true`. Raises `Error` if anything else in it contradicts that."""
    text = chunk.get("whole_node") if "whole_node" in keys else None
    if text is None or text.lower() == "false":
        return False
    if text.lower() != "true":
        raise Error(f"whole_node={excerpt(text)} is neither true nor false.")
    contrary = (*WHOLE_NODE_TAKES, *_layout_of(chunk, keys))
    others = [field.key for field in chunk.fields if field.key in contrary]
    others.remove("whole_node")
    if others:
        raise Error(
            f"whole_node=true takes all that a node has, so it does not go with {others[0]}=. "
            "Remove that. To ask for large nodes, use a filter such as ncpus>=24."
        )
    for key in ("mpiprocs", "ompthreads"):
        if whole_number(chunk, key, {}) == 0:
            raise Error(f"with whole_node=true, {key} must be a number from 1 up.")
    return True


def whole_chunk(template: Chunk, amounts: Mapping[str, float]) -> Chunk:
    """Fill in a `whole_node` chunk for a node that has these `amounts`, with ranks and threads to suit its cores."""
    cores = int(amounts.get("ncpus", 0))
    values = {name: whole_size(each) if name == "mem" else str(int(each)) for name, each in amounts.items() if each}
    ranks = template.get("mpiprocs")
    if ranks is None:
        values["mpiprocs"] = str(cores // int(template.get("ompthreads") or 1))
    if template.get("ompthreads") is None:
        values["ompthreads"] = str(max(1, cores // int(ranks))) if ranks else "1"
    return template.with_values(values)
