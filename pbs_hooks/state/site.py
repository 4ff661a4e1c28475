"""All that a decision about a job needs to know of the site."""

import attr

from pbs_hooks.config import Config
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.marking import Marking
from placement.marks.pool import fresh_marking


@attr.frozen
class Site:
    cluster: Cluster
    load: Load
    marking: Marking
    config: Config

    @classmethod
    def idle(cls, cluster: Cluster, config: Config) -> "Site":
        """With no jobs, just after a first install."""
        return cls(cluster, Load.empty(cluster.inventory), fresh_marking(cluster.inventory), config)
