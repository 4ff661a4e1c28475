"""Reading the map that this host has made for the job in which the command runs."""

import os
from pathlib import Path
from typing import Dict, Tuple

from nodefilter.errors import Error
from pbs_hooks.mom.allocation import own_file, read_allocation
from placement.binding.mapping import Binding
from placement.binding.topology import Topology


def map_of_this_job() -> Tuple[Topology, Dict[int, Binding]]:
    """Give this host's topology, and what each of the job's ranks has of it."""
    path = Path(os.environ["NF_BIND"].split()[-1]).with_name(own_file("allocation"))
    try:
        allocation = read_allocation(str(path))
    except (OSError, ValueError):
        raise Error(f"this host has no map for the job: {path} is missing or damaged.") from None
    if allocation.is_on_first_host:
        allocation = allocation.without_released_hosts()
    bindings = allocation.local_bindings()
    # Of a list for nested regions, the first counts.
    users_threads = allocation.for_wrapper["threads"].partition(",")[0]
    if users_threads:
        bindings = {rank: binding._replace(threads=int(users_threads)) for rank, binding in bindings.items()}
    return allocation.hardware.topology, bindings
