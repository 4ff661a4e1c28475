"""Reading the map that this host has made for the job in which the command runs."""

import os
from pathlib import Path
from typing import Dict, Tuple

from nodefilter.errors import Error
from pbs_hooks.mom import allocation
from pbs_hooks.mom.host.topology import kernel_name
from placement.binding.mapping import Binding
from placement.binding.topology import Topology


def map_of_this_job() -> Tuple[Topology, Dict[int, Binding]]:
    """Give this host's topology, and what each of the job's ranks has of it."""
    path = Path(os.environ["NF_BIND"].split()[-1]).with_name(allocation.file_name(kernel_name()))
    try:
        return allocation.decode(path.read_text())
    except (FileNotFoundError, ValueError, TypeError):
        raise Error(f"this host has no map for the job: {path} is missing or damaged.") from None
