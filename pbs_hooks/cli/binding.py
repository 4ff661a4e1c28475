"""The command `bind`: the map of one host."""

import argparse
import json
import os
from pathlib import Path
from typing import Dict, Iterator, List, Optional, Tuple

from nodefilter.errors import Error, plural
from pbs_hooks.mom.host.topology import read_topology
from placement.binding.hwloc import read_hwloc
from placement.binding.mapping import Binding, Demand, map_host
from placement.binding.topology import Topology, read_list
from placement.explain.host_map import picture
from placement.request.amounts import whole_number
from placement.request.select import parse_select
from placement.vnodes.folding import written_list

from .job_map import map_of_this_job
from .one_host import COUNTED, on_one_host
from .terminal import style, warn

_MOST_RANKS = 4096


def bind(options: argparse.Namespace) -> int:
    """Show which cores and GPUs each rank gets on one host."""
    topology, ranks = _of_this_job(options) if options.chunks is None else _of_chunks(options)
    if options.json:
        print(json.dumps([_as_object(rank, binding) for rank, binding in ranks.items()]))
    else:
        print("\n".join(picture(topology, ranks, style())))
    return 0


def _as_object(rank: int, binding: Binding) -> Dict[str, object]:
    gpus = [gpu.address for gpu in binding.gpus]
    return {"rank": rank, "threads": binding.threads, "cpus": binding.cpus, "gpus": gpus}


def _of_this_job(options: argparse.Namespace) -> Tuple[Topology, Dict[int, Binding]]:
    example = "as in: nodefilter bind 1:mpiprocs=4:ompthreads=2"
    if options.topology is not None or options.allowed is not None:
        raise Error(f"--topology and --allowed need chunks, {example}")
    if not os.environ.get("NF_BIND"):
        raise Error(f"this is no job with a filter or a layout key. Give chunks, {example}")
    return map_of_this_job()


def _of_chunks(options: argparse.Namespace) -> Tuple[Topology, Dict[int, Binding]]:
    topology = _topology(options.topology)
    allowed = topology if options.topology else topology.within(os.sched_getaffinity(0))
    if options.allowed is not None:
        allowed = topology.within(read_list(options.allowed))
    if not allowed.cpus:
        raise Error(
            f"--allowed has none of the host's processors, {written_list(cpu.number for cpu in topology.cpus)}."
        )
    demands = list(_demands(options.chunks, allowed))
    _check_size(demands, topology, allowed, is_this_host=options.topology is None)
    return topology, dict(enumerate(map_host(allowed, demands).ranks))


def _topology(path: Optional[str]) -> Topology:
    if path is None:
        return read_topology()
    try:
        return read_hwloc(Path(path).read_bytes())
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _demands(select: str, allowed: Topology) -> Iterator[Demand]:
    text = select.strip()
    chunks = parse_select(text[len("select=") :] if text.startswith("select=") else text)
    seats = 0
    for chunk in on_one_host(chunks, ncpus=len(allowed.cores()), ngpus=len(allowed.gpus)):
        ncpus, ranks, threads, ngpus = (whole_number(chunk, key, {}) for key in COUNTED)
        ncpus = 1 if ncpus is None else ncpus
        demand = Demand(ncpus, min(1, ncpus) if ranks is None else ranks, threads or max(1, ncpus), ngpus or 0)
        seats += chunk.count * max(1, demand.ranks)
        if seats > _MOST_RANKS:
            raise Error(f"the chunks must all lie on one host, which takes at most {_MOST_RANKS:,} ranks.")
        yield from [demand] * chunk.count


def _check_size(demands: List[Demand], topology: Topology, allowed: Topology, is_this_host: bool) -> None:
    ngpus = sum(demand.ngpus for demand in demands)
    ncpus = sum(demand.ncpus for demand in demands)
    hint = " For another host, run `lstopo host.xml` there, and give --topology host.xml." if is_this_host else ""
    if ngpus > len(topology.gpus):
        raise Error(f"the chunks have {plural(ngpus, 'GPU')}, and the host has {len(topology.gpus)}.{hint}")
    if ncpus > len(topology.cpus):
        processors = plural(len(topology.cpus), "processor")
        raise Error(f"the chunks have ncpus={ncpus} in all, and the host has {processors}.{hint}")
    if ncpus > len(allowed.cpus):
        warn(f"the chunks have ncpus={ncpus} in all, and may use {plural(len(allowed.cpus), 'processor')}.")
