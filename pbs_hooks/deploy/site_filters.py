"""Checking what the site has written against its server: the config's filters and names, and the queues' filters."""

from typing import Iterator

from nodefilter import Error, parse
from nodefilter import conditions as c
from nodefilter.errors import did_you_mean, excerpt
from nodefilter.resolver import resolve
from pbs_hooks.config import Config
from placement.capacity.cluster import UNROUTED, Cluster
from placement.capacity.required import EVERY_QUEUE
from placement.explain.typos import unknown_values


def config_faults(config: Config, cluster: Cluster) -> Iterator[str]:
    """Find what in a config does not fit the server. Each fault names its key."""
    for name in config.aliases:
        if cluster.inventory.schema.knows(name):
            yield f"the alias '{name}': a resource has that name. Rename the alias."
        else:
            yield from _faults(f"the alias '{name}'", name, config, cluster, check_values=False)
    for text in config.spare.filters:
        yield from _faults("spare.filters", text, config, cluster, may_choose=False)
    queues = [name for name, queue in cluster.queues.items() if name and name == queue.name]
    for name in config.access.queues:
        if name not in queues:
            yield f"access.queues: there is no queue '{excerpt(name)}'. {did_you_mean(name, queues)}"
    for name, text in config.require.items():
        yield from _faults(f"require.{excerpt(name)}", text, config, cluster, may_choose=False)
        if name != EVERY_QUEUE and name not in queues:
            yield f"require: there is no queue '{excerpt(name)}'. {did_you_mean(name, queues)}"
        elif name != EVERY_QUEUE and cluster.queues[name].routes:
            yield f"require: no job runs in the routing queue '{name}'. Give the filter to its destinations."


def queue_faults(config: Config, cluster: Cluster) -> Iterator[str]:
    """Find what is wrong with the default filters of the server and its queues."""
    of_the_server = cluster.queue(UNROUTED).default_filters()
    for text in of_the_server:
        yield from _faults("the server's resources_default", text, config, cluster)
    for name, queue in cluster.queues.items():
        for text in queue.default_filters():
            if name and text not in of_the_server:
                yield from _faults(f"resources_default of the queue {name}", text, config, cluster)


def _faults(
    key: str, text: str, config: Config, cluster: Cluster, *, may_choose: bool = True, check_values: bool = True
) -> Iterator[str]:
    try:
        alternatives = resolve(parse(text), cluster.inventory.schema, config.aliases)
    except Error as error:
        yield f"{key}: {error}"
        return
    if not may_choose and any(each.same or each.unlike or len(alternatives) > 1 for each in alternatives):
        yield f"{key}: '{excerpt(text)}' leaves a choice. It must say of each vnode whether it matches."
    leaves = [leaf for each in alternatives for leaf in c.literals(each.condition)] if check_values else []
    yield from (f"{key}: {unknown}" for unknown in unknown_values(leaves, cluster.inventory) if unknown.is_a_slip)
