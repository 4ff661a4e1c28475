"""Knowing a resource that an admin has created since the snapshot was made."""

from pathlib import Path

import attr

from pbs_hooks.server.clusters import VnodeResources
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.resourcedef import read_resourcedef
from placement.capacity.cluster import Cluster
from placement.vnodes.inventory import Inventory


def with_new_resources(cluster: Cluster, home: Path) -> Cluster:
    """Add the resources that the server has and the cluster lacks, unset on every vnode. A filter may name them."""
    table = cluster.inventory.table
    defined = VnodeResources.of({}, ServerSettings(read_resourcedef(home))).definitions
    if defined.keys() <= table.definitions.keys():
        return cluster
    inventory = Inventory(attr.evolve(table, definitions={**defined, **table.definitions}))
    return Cluster(inventory, cluster.scheduled, cluster.queues, cluster.hidden)
