"""The files in a job's folder that follow from its allocation. They are written again whenever that changes."""

from typing import Dict, Iterable

from .allocation import Allocation, chunks_by_part, encode, hosts_of_ranks, own_file
from .launch_files import machinefile, rankfile
from .wrapper_map import map_text


def files_of(allocation: Allocation, earlier_parts: Iterable[str] = ()) -> Dict[str, bytes]:
    """Give the content of each file by its name. One of the `earlier_parts` that has no host left has no lines."""
    texts = {own_file("map"): map_text(allocation)}
    texts.update({f"hostfile.{key}": "" for key in earlier_parts})
    for key, chunks in chunks_by_part(allocation.chunks).items():
        texts[f"hostfile.{key}"] = "".join(host + "\n" for host in hosts_of_ranks(chunks))
    if allocation.is_on_first_host:
        texts["rankfile"] = rankfile(allocation)
        texts["machinefile"] = machinefile(allocation)
    return {own_file("allocation"): encode(allocation), **{name: text.encode() for name, text in texts.items()}}
