"""One event on this host: what the handlers need to know of the MoM and the job, and saving what they have made."""

import os
from typing import Any, Callable, Dict, Iterable, Mapping, Optional, Sequence

from placement.binding.mapping import HostMap
from placement.vnodes.folding import written_list

from ..allocation import Allocation, Chunk, encode, read_allocation
from ..job_files import files_of
from .chunks import this_host
from .claiming import Claim, LocalJob, claim
from .core_record import allocation_path
from .job_folder import write_files


class MomEvent:
    """`config` is the part of the site's config that is in the script, and `folder` our own in mom_priv.

    `release` is a name for this version of the code, and `sources` gives the text of each of its files.
    """

    def __init__(
        self, pbs: Any, config: Mapping[str, Any], folder: str, release: str, sources: Callable[[], Dict[str, str]]
    ) -> None:
        self.pbs = pbs
        self.job = pbs.event().job
        self.config = config
        self.folder = folder
        self.mom_priv = os.path.dirname(folder)
        self.release = release
        self.sources = sources

    def resource(self, name: str) -> str:
        """Give a value from the job's Resource_List as text, which is empty if it has none."""
        return str(self.job.Resource_List[name] or "")

    def host_among(self, chunks: Sequence[Chunk]) -> str:
        return this_host(chunks, self.pbs.get_local_nodename())

    def claim(self, local_chunks: Sequence[Chunk], earlier: Optional[HostMap] = None) -> Claim:
        job = LocalJob(self.job.id, self.resource("place"), local_chunks)
        claimed = claim(job, self.folder, self.pbs.pbs_conf["PBS_EXEC"], earlier)
        if claimed.shortage:
            self.pbs.logjobmsg(self.job.id, f"nodefilter: {claimed.shortage}")
        return claimed

    def save(self, allocation: Allocation, earlier_parts: Iterable[str] = ()) -> None:
        """Write the job's files, and a copy of its allocation for root, who never reads what the owner can change."""
        allocation = _with_own_cpus_as_unbound(allocation)
        write_files(allocation.tmpdir, str(self.job.euser), files_of(allocation, earlier_parts))
        with open(allocation_path(self.folder, self.job.id), "wb") as file:
            file.write(encode(allocation))

    def saved(self) -> Optional[Allocation]:
        """Give the allocation that was saved last, or None if the job began here without us."""
        try:
            return read_allocation(allocation_path(self.folder, self.job.id))
        except FileNotFoundError:
            return None


def _with_own_cpus_as_unbound(allocation: Allocation) -> Allocation:
    """Confinement pins tasks to the job's processors, which change when it resumes or gives vnodes back.

    The wrapper must not take that for the user's binding. Earlier lists stay, as a task may still have one of them.
    """
    lists = allocation.for_wrapper.get("unbound", "").split()
    own = written_list(allocation.hardware.host_map.cpus)
    if own in lists:
        return allocation
    return allocation._replace(for_wrapper={**allocation.for_wrapper, "unbound": " ".join([*lists, own])})
