"""A host's map as a file in the job's folder, for `nodefilter bind`."""

import json
from typing import Any, Dict, Mapping, Tuple

from placement.binding.mapping import Binding
from placement.binding.topology import Cpu, Gpu, Topology


def file_name(host: str) -> str:
    return f"map.{host}.json"


def encode(topology: Topology, ranks: Mapping[int, Binding]) -> str:
    return json.dumps([topology, list(ranks.items())], default=sorted)


def decode(text: str) -> Tuple[Topology, Dict[int, Binding]]:
    (cpus, gpus), ranks = json.loads(text)
    bindings = {rank: Binding(threads, tuple(own), _gpus(its_gpus)) for rank, (threads, own, its_gpus) in ranks}
    return Topology(tuple(Cpu(*cpu) for cpu in cpus), _gpus(gpus)), bindings


def _gpus(rows: Any) -> Tuple[Gpu, ...]:
    return tuple(Gpu(address, vendor, name, frozenset(near)) for address, vendor, name, near in rows)
