"""All that a decision about a job needs to know of the site."""

from typing import Optional

import attr

from pbs_hooks.config import Config
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.tags.tagging import Tagging, new_tag


@attr.frozen
class Site:
    cluster: Cluster
    load: Load
    tagging: Tagging
    config: Config

    @classmethod
    def idle(cls, cluster: Cluster, config: Config, load: Optional[Load] = None) -> "Site":
        """The vnodes have only the tags that are written ahead. Without a `load` there are no jobs."""
        tags = {new_tag(meaning, taken=()): vnodes for vnodes, meaning in config.tags_ahead(cluster).items()}
        return cls(cluster, load or Load.empty(cluster.inventory), Tagging(tags), config)
