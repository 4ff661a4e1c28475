"""The layout keys that go by GPUs."""

import math
from typing import Mapping

import attr

from nodefilter.errors import Error

from .amounts import count_in, size_in, whole_number
from .select import Chunk

GPU_KEYS = ("gpus_per_rank", "ranks_per_gpu", "cores_per_gpu", "mem_per_gpu")


@attr.frozen
class GpuKeys:
    """The values of a chunk's GPU keys, such as `gpus_per_rank` and `mem_per_gpu`.

    Every so many `ranks` share so many `gpus`, and each GPU comes with `cores` and `mem`. Where a key is not given,
    `ranks` is 1 and the others are 0.
    """

    gpus: int = 0
    ranks: int = 1
    cores: int = 0
    mem: float = 0

    @classmethod
    def of(cls, layout: Mapping[str, str]) -> "GpuKeys":
        """Read the GPU keys among a chunk's layout keys, or raise `Error` if they are malformed or contradictory."""
        gpus, ranks = count_in(layout, "gpus_per_rank"), count_in(layout, "ranks_per_gpu")
        if gpus and ranks and gpus * ranks > 1:
            raise Error(f"gpus_per_rank={gpus} contradicts ranks_per_gpu={ranks}. Keep one.")
        return cls(gpus or min(1, ranks), ranks or 1, count_in(layout, "cores_per_gpu"), size_in(layout, "mem_per_gpu"))

    def gpus_for(self, ranks: int) -> int:
        """Return how many GPUs so many ranks need on one node, rounded up.

        >>> GpuKeys.of({"ranks_per_gpu": "4"}).gpus_for(6)
        2
        """
        return math.ceil(ranks / self.ranks) * self.gpus


def ratio_key(layout: Mapping[str, str]) -> str:
    """Return the chunk's `gpus_per_rank` or `ranks_per_gpu` with its value, as it was written, for a message."""
    key = "gpus_per_rank" if "gpus_per_rank" in layout else "ranks_per_gpu"
    return f"{key}={layout[key]}"


def gpus_of(chunk: Chunk, layout: Mapping[str, str], defaults: Mapping[str, str]) -> int:
    """Return the `ngpus` of a chunk that has a GPU key, or raise `Error` if it asks for no GPUs."""
    ngpus = whole_number(chunk, "ngpus", defaults)
    if not ngpus:
        key = next(key for key in GPU_KEYS if key in layout)
        other = "mpiprocs=" if key == "ranks_per_gpu" else "gpus_per_rank="
        raise Error(f"{key} needs GPUs in its chunk. Add ngpus= or {other}.")
    return ngpus


def with_gpus(chunk: Chunk, layout: Mapping[str, str], defaults: Mapping[str, str]) -> Chunk:
    """Return a chunk that has no `ranks` with the `ngpus`, `mpiprocs` and `ncpus` that its GPU keys give.

    Raises `Error` if a value that is written in the chunk contradicts them.
    """
    keys = GpuKeys.of(layout)
    if keys.gpus:
        ranks = _ranks(chunk, keys, layout, defaults)
        chunk = _agreeing(chunk, "ngpus", keys.gpus_for(ranks), ratio_key(layout))
        chunk = _agreeing(chunk, "mpiprocs", keys.gpus_for(ranks) // keys.gpus * keys.ranks, ratio_key(layout))
    if keys.cores:
        chunk = _agreeing(chunk, "ncpus", keys.cores * gpus_of(chunk, layout, defaults), f"cores_per_gpu={keys.cores}")
    return chunk


def _ranks(chunk: Chunk, keys: GpuKeys, layout: Mapping[str, str], defaults: Mapping[str, str]) -> int:
    written = whole_number(chunk, "mpiprocs", {})
    if written == 0:
        raise Error(f"with {ratio_key(layout)}, mpiprocs must be a number from 1 up.")
    if written:
        return written
    if "gpus_per_rank" in layout and not whole_number(chunk, "ngpus", {}):
        return whole_number(chunk, "mpiprocs", defaults) or 1
    return max(1, gpus_of(chunk, layout, defaults) // keys.gpus) * keys.ranks


def _agreeing(chunk: Chunk, resource: str, number: int, cause: str) -> Chunk:
    written = whole_number(chunk, resource, {})
    if written is None:
        return chunk.with_values({resource: str(number)})
    if written != number:
        raise Error(f"{resource}={written} contradicts {cause}, which gives {resource}={number}. Correct one.")
    return chunk
