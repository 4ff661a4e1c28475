"""All that a decision about a job needs to know of the site."""

from typing import Optional

import attr

from pbs_hooks.config import Config
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.tags.tagging import Tagging, new_tag


@attr.frozen
class Site:
    """The cluster with its load and tags, and the site's config. Its queues have what the config requires of them.

    It `is_outdated` from when an admin changes a vnode, a queue or the server, until the period has read that.
    """

    cluster: Cluster
    load: Load
    tagging: Tagging
    config: Config
    is_outdated: bool = False

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "cluster", self.config.applied_to(self.cluster))

    @classmethod
    def idle(cls, cluster: Cluster, config: Config, load: Optional[Load] = None) -> "Site":
        """A site whose vnodes have only the tags that are written ahead. Without a `load` it has no jobs."""
        cluster = config.applied_to(cluster)
        tags = {new_tag(meaning, taken=()): vnodes for vnodes, meaning in config.tags_ahead(cluster).items()}
        return cls(cluster, load or Load.empty(cluster.inventory), Tagging(tags), config)
