"""The map of one host, as the shell code that the wrapper reads."""

import shlex
from typing import Dict, Iterator, List, Mapping, Sequence, Tuple

from pbs_hooks.mom.hook.chunks import Chunk
from pbs_hooks.mom.hook.job_on_host import Claim
from pbs_hooks.mom.host.topology import GPU_VARIABLES
from pbs_hooks.mom.launch_files import counted_slots, hosts_of_ranks
from placement.binding.topology import INTEL, NVIDIA, grouped, numbers_of
from placement.vnodes.folding import written_list

# These make a position in a list of GPUs count whole devices, in the order of their addresses.
_GPU_ORDER = {
    NVIDIA: "CUDA_DEVICE_ORDER=PCI_BUS_ID",
    INTEL: "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE",
}


def map_text(shares: Sequence[Chunk], host: str, claim: Claim, settings: Mapping[str, object]) -> str:
    """Shell code with the `settings` and other facts of this host, and `nf_launch PART`.

    That gives the size of a launch of that part, or of the job, and a table with a word for each of its ranks here.
    """
    launches = ["nf_launch() { case $1 in", *_launch_lines(shares, host, claim), "*) false ;; esac; }"]
    return "\n".join([_assigned({**_host_facts(shares, host, claim), **settings}, "\n"), *launches, ""])


def _assigned(values: Mapping[str, object], separator: str = " ") -> str:
    """The wrapper takes an empty variable for false."""
    texts = {name: "" if value is False else str(value) for name, value in values.items()}
    return separator.join(f"nf_{name}={shlex.quote(text)}" for name, text in texts.items())


def _host_facts(shares: Sequence[Chunk], host: str, claim: Claim) -> Dict[str, object]:
    host_map = claim.host_map
    vendor = host_map.gpus[0].vendor if host_map.gpus else ""
    nodes = grouped(claim.reach.cpus, "node")
    return {
        "all": written_list(host_map.cpus),
        "host_ranks": len(host_map.ranks),
        "first": next((share.threads for share in shares if share.ranks), 1),
        # Open MPI 5 by itself binds to the next core, or in early releases a NUMA node, unless ranks outnumber cores.
        "cores": " ".join(written_list(numbers_of(core)) for core in claim.reach.cores()),
        "nodes": " ".join(written_list(numbers_of(node)) for node in nodes if len(nodes) > 1),
        "is_crowded": len(host_map.ranks) > len(claim.reach.cores()),
        "all_gpus": ",".join(gpu.name for gpu in host_map.gpus),
        "named_gpus": claim.named_gpus,
        "gpu_variable": GPU_VARIABLES.get(vendor, ""),
        "gpu_order": _GPU_ORDER.get(vendor, ""),
        "lacks_gpus": len(host_map.gpus) < sum(share.ngpus for share in shares if share.host == host),
    }


def chunks_by_part(shares: Sequence[Chunk]) -> Dict[str, List[Chunk]]:
    """By its name in capitals, as in the variables."""
    parts: Dict[str, List[Chunk]] = {}
    for share in shares:
        if share.part:
            parts.setdefault(share.part.upper(), []).append(share)
    return parts


def _launch_lines(shares: Sequence[Chunk], host: str, claim: Claim) -> Iterator[str]:
    words = _words([share for share in shares if share.host == host], claim)
    for key, own in {"": shares, **chunks_by_part(shares)}.items():
        numbers = [rank for rank, name in enumerate(hosts_of_ranks(own)) if name == host]
        its_words = [word for part, word in words if key in ("", part)]
        table = " ".join(f"{rank}|{word}" for rank, word in zip(numbers, its_words))
        facts = {"key": key, "size": sum(share.ranks for share in own), "here": len(numbers), "table": table}
        spellings = sorted({key, key.lower(), *(share.part for share in own if key)})
        yield f"{'|'.join(map(shlex.quote, spellings))}) {_assigned(facts)} ;;"


def _words(local: Sequence[Chunk], claim: Claim) -> List[Tuple[str, str]]:
    """For each rank here, its part in capitals, and the fields for `nf_unpack`. The last is what our rankfile says."""
    cores = claim.reach.cores()
    rank_shares = [share for share in local for _ in range(share.ranks)]
    words = []
    for share, binding, slots in zip(rank_shares, claim.host_map.ranks, counted_slots(local, claim.per_core)):
        counted = written_list(cpu.number for slot in slots if slot < len(cores) for cpu in cores[slot])
        gpus = ",".join(gpu.name for gpu in binding.gpus)
        fields = [written_list(binding.cpus), str(binding.threads), gpus, share.part, share.part.upper(), counted]
        words.append((share.part.upper(), "|".join(fields)))
    return words
