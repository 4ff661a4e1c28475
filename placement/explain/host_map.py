"""Drawing which cores and GPUs each rank has on one host, for a terminal."""

import itertools
from typing import Dict, Iterator, List, Mapping, Sequence, Tuple

from placement.binding.mapping import Binding
from placement.binding.topology import Cpu, Topology, grouped, numbers_of
from placement.vnodes.folding import written_list

from .tables import Cell, Row, Style, aligned, number

_CORES_ON_A_LINE = 16
_TONES = ("good", "busy")


def picture(topology: Topology, ranks: Mapping[int, Binding], style: Style) -> Iterator[str]:
    """Draw each NUMA node with its cores and GPUs and the ranks on them, and then a table with a line for each rank."""
    on_cpu: Dict[int, List[int]] = {}
    for rank, binding in ranks.items():
        for cpu in binding.cpus:
            on_cpu.setdefault(cpu, []).append(rank)
    undrawn = list(topology.gpus)
    for node in grouped(topology.cpus, "node"):
        yield style.paint(f"Socket {node[0].socket}, NUMA node {node[0].node}", "title")
        yield from ("  " + line for line in aligned(list(_core_rows(grouped(node, "core"), on_cpu)), style))
        for gpu in [gpu for gpu in undrawn if gpu.near & numbers_of(node)]:
            undrawn.remove(gpu)
            users = [rank for rank, binding in ranks.items() if gpu in binding.gpus]
            yield f"  GPU {gpu.address}  " + (
                f"rank {written_list(users)}" if users else style.paint("unused", "faint")
            )
    yield ""
    heading: Row = [Cell(name, "faint") for name in ("rank", "threads", "processors", "GPUs")]
    yield from aligned([heading, *itertools.starmap(_rank_row, ranks.items())], style)


def _core_rows(cores: Sequence[Tuple[Cpu, ...]], on_cpu: Mapping[int, List[int]]) -> Iterator[Row]:
    for start in range(0, len(cores), _CORES_ON_A_LINE):
        line = cores[start : start + _CORES_ON_A_LINE]
        yield ["core", *(number(str(core[0].core), "faint") for core in line)]
        yield ["rank", *(_ranks_cell(core, on_cpu) for core in line)]


def _ranks_cell(core: Sequence[Cpu], on_cpu: Mapping[int, List[int]]) -> Cell:
    """A core that several ranks share shows the first, and a plus."""
    ranks = sorted({rank for cpu in core for rank in on_cpu.get(cpu.number, ())})
    if not ranks:
        return number(".", "faint")
    return number(f"{ranks[0]}{'+' if ranks[1:] else ''}", _TONES[ranks[0] % 2])


def _rank_row(rank: int, binding: Binding) -> Row:
    gpus = " ".join(gpu.address for gpu in binding.gpus)
    return [number(str(rank)), number(binding.threads), written_list(binding.cpus) or "any", gpus or "none"]
