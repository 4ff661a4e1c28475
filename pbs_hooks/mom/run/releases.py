"""Catching up with pbs_release_nodes on the first host, where PBS tells no hook and only rewrites the node file."""

import os
from typing import List

from ..allocation import Allocation, Chunk, chunks_by_part, own_file, rank_counts


def chunks_left(allocation: Allocation, folder: str) -> List[Chunk]:
    """Give the chunks that the job has now. If it has lost some since its files were written, write those again."""
    now = allocation.without_released_hosts()
    if now is not allocation and os.path.getmtime(allocation.nodefile) >= os.path.getmtime(
        f"{folder}/{own_file('map')}"
    ):
        refresh(allocation, folder)
    return now.chunks


def refresh(allocation: Allocation, folder: str) -> str:
    """Write the job's files for the hosts that it still has, and give its variables as a line for a shell."""
    from ..job_files import files_of

    now = allocation.without_released_hosts() if allocation.is_on_first_host else allocation
    parts = chunks_by_part(allocation.chunks)
    files = files_of(now, parts)
    # The allocation stays as it was, and so still names the parts that have lost all their hosts.
    del files[own_file("allocation")]
    draft = f"{folder}/{os.urandom(8).hex()}"
    for name, content in files.items():
        with open(draft, "wb") as file:
            file.write(content)
        os.rename(draft, f"{folder}/{name}")
    counts = {**{f"NF_RANKS_{key}": "0" for key in parts}, **rank_counts(now.chunks)}
    return "export " + " ".join(f"{name}={counts[name]}" for name in sorted(counts)) + "\n"
