"""The layout keys of a chunk, and the defaults for `ncpus` and `ompthreads`."""

import math
import re
from typing import Dict, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.values import read_size

from .select import Chunk

LAYOUT_KEYS = ("mem_per_rank", "mem_per_core", "gigs_per_core", "ranks", "ranks_per_node", "whole_node")
OVERSUBSCRIPTION = ("allow", "reject", "correct")
# The resources that `ranks` works out for each node.
DERIVED = ("ncpus", "mpiprocs", "mem")
# Those of which `whole_node` takes all.
WHOLE_NODE_TAKES = ("ncpus", "ngpus", "mem")

_WHOLE = re.compile(r"[0-9]{1,9}")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_COUNTS = re.compile(r"[0-9]{1,9}(?:\|[0-9]{1,9})+")
_MOST_COUNTS = 32
_LARGEST_SIZE = 2**62


@attr.frozen
class Ranks:
    """`ranks=least-most`. Each rank takes `threads` cores and `mem` bytes, and a node at most `ceiling` ranks.

    If it has `counts`, as for `ranks=256|512`, only those will do. They are in descending order.
    """

    least: int
    most: int
    ceiling: int
    threads: int
    mem: float
    counts: Tuple[int, ...] = ()

    def allows(self, ranks: int) -> bool:
        return ranks in self.counts if self.counts else self.least <= ranks <= self.most

    def __str__(self) -> str:
        if self.counts:
            return "|".join(map(str, reversed(self.counts)))
        return str(self.least) if self.least == self.most else f"{self.least}-{self.most}"

    def chunk(self, template: Chunk, count: int, ranks: int, cores: int = 0) -> Chunk:
        """`count` chunks of `ranks` ranks each, with at least `cores` cores."""
        values = {
            "ncpus": str(max(cores, ranks * self.threads)),
            "mpiprocs": str(ranks),
            "ompthreads": str(self.threads),
        }
        memory = {"mem": whole_size(ranks * self.mem)} if self.mem else {}
        return attr.evolve(template.with_values({**values, **memory}), written_count=str(count))


def whole_size(size: float) -> str:
    """PBS refuses a decimal point, and counts in kilobytes. So this rounds up to those."""
    if size > _LARGEST_SIZE:
        raise Error("that much memory is more than PBS can count.")
    number = math.ceil(size / 1024)
    for unit in ("kb", "mb", "gb"):
        if number % 1024 or not number:
            return f"{number}{unit}"
        number //= 1024
    return f"{number}tb"


def lay_out(
    chunk: Chunk, keys: Tuple[str, ...], defaults: Mapping[str, str], oversubscription: str
) -> Tuple[Chunk, Optional[Ranks]]:
    """The chunk without its layout `keys`, and with what they imply. With `ranks` that is left to the planner."""
    given = [field for field in chunk.fields if field.key in keys]
    layout = {field.key: field.value for field in given}
    if len(layout) < len(given):
        raise Error("a layout key is given twice. Keep one.")
    chunk = chunk.without(*keys)
    layout.pop("whole_node", None)
    if "ranks" in layout:
        return chunk, _ranks(chunk, layout, defaults)
    if "ranks_per_node" in layout:
        raise Error("ranks_per_node is a ceiling for ranks=. Add ranks=, or write mpiprocs= in its place.")
    chunk = _with_cores(chunk, defaults, oversubscription, always=bool(layout))
    if not layout:
        return chunk, None
    memory = _memory(layout, _whole(chunk, "mpiprocs", defaults) or 1, _whole(chunk, "ncpus", defaults) or 0)
    written = chunk.get("mem")
    if written is None:
        return chunk.with_values({"mem": whole_size(memory)}), None
    if whole_size(read_size(written) or 0) != whole_size(memory):
        raise Error(
            f"mem={excerpt(written)} contradicts {next(iter(layout))}, which gives {whole_size(memory)}. Keep one."
        )
    return chunk, None


def _whole(chunk: Chunk, key: str, defaults: Mapping[str, str]) -> Optional[int]:
    text = chunk.get(key)
    text = defaults.get(key) if text is None else text
    if text is not None and not _WHOLE.fullmatch(text):
        raise Error(f"{key}={excerpt(text)} is not a whole number.")
    return None if text is None else int(text)


def _with_cores(chunk: Chunk, defaults: Mapping[str, str], oversubscription: str, always: bool) -> Chunk:
    """PBS gives each rank `ncpus` threads, and a chunk one core whatever its ranks."""
    ranks = _whole(chunk, "mpiprocs", defaults)
    threads = _whole(chunk, "ompthreads", defaults)
    if not (ranks or threads or always):
        return chunk  # PBS's own defaults come to the same, and still follow the job from queue to queue.
    busy = (ranks or 1) * (threads or 1)
    cores = _whole(chunk, "ncpus", {})
    added: Dict[str, int] = {}
    if cores is None:
        added["ncpus"] = cores = max(busy, _whole(chunk, "ncpus", defaults) or 0)
    elif busy > cores and (ranks or threads) and oversubscription == "reject":
        raise Error(f"mpiprocs x ompthreads is {busy}, more than ncpus={cores}. Ask for ncpus={busy}, or leave it out.")
    elif busy > cores and (ranks or threads) and oversubscription == "correct":
        added["ncpus"] = cores = busy
    if ranks and threads is None:
        added["ompthreads"] = max(1, cores // ranks)
    return chunk.with_values({key: str(number) for key, number in added.items()})


def _memory(layout: Mapping[str, str], ranks: int, cores: int) -> float:
    factors = {"mem_per_rank": ranks, "mem_per_core": cores, "gigs_per_core": cores}
    totals = {key: _size(key, text) * factors[key] for key, text in layout.items() if key in factors}
    if len(set(totals.values())) > 1:
        raise Error(" but ".join(f"{key} gives {whole_size(total)}" for key, total in totals.items()) + ". Keep one.")
    return max(totals.values(), default=0)


def _size(key: str, text: str) -> float:
    size = read_size(text)
    if not size or text[-1].isdigit():
        raise Error(f"{key}={excerpt(text)} is not a size with its unit. Write it like {key}=2gb.")
    return size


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
    ceiling = layout.get("ranks_per_node", str(most))
    if not _WHOLE.fullmatch(ceiling) or not int(ceiling):
        raise Error(f"ranks_per_node={excerpt(ceiling)} is not a number from 1 up.")
    threads = _whole(chunk, "ompthreads", defaults) or 1
    return Ranks(least, most, min(most, int(ceiling)), threads, _memory(layout, 1, threads), counts)


def _counts(text: str) -> Tuple[int, ...]:
    if text.count("|") >= _MOST_COUNTS:
        raise Error(f"ranks= takes at most {_MOST_COUNTS} counts. Give fewer, or a range such as ranks=4-12.")
    if "|" in text and not _COUNTS.fullmatch(text):
        raise Error(f"ranks={excerpt(text)} is not a list of numbers. Write it like ranks=256|512|1024.")
    return tuple(sorted(set(map(int, text.split("|"))), reverse=True)) if "|" in text else ()


def wants_whole_node(chunk: Chunk, keys: Tuple[str, ...]) -> bool:
    """Raises `Error` if the chunk has anything that contradicts it."""
    text = chunk.get("whole_node") if "whole_node" in keys else None
    if text is None or text.lower() == "false":
        return False
    if text.lower() != "true":
        raise Error(f"whole_node={excerpt(text)} is neither true nor false.")
    others = [field.key for field in chunk.fields if field.key in (*WHOLE_NODE_TAKES, *keys)]
    others.remove("whole_node")
    if others:
        raise Error(
            f"whole_node=true takes all that a node has, so it does not go with {others[0]}=. "
            "Remove that. To ask for large nodes, use a filter such as ncpus>=24."
        )
    for key in ("mpiprocs", "ompthreads"):
        if _whole(chunk, key, {}) == 0:
            raise Error(f"with whole_node=true, {key} must be a number from 1 up.")
    return True


def whole_chunk(template: Chunk, amounts: Mapping[str, float]) -> Chunk:
    """For a node that has these `amounts`."""
    cores = int(amounts.get("ncpus", 0))
    values = {name: whole_size(each) if name == "mem" else str(int(each)) for name, each in amounts.items() if each}
    ranks = template.get("mpiprocs")
    if ranks is None:
        values["mpiprocs"] = str(cores // int(template.get("ompthreads") or 1))
    if template.get("ompthreads") is None:
        values["ompthreads"] = str(max(1, cores // int(ranks))) if ranks else "1"
    return template.with_values(values)
