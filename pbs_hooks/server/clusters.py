"""Building a cluster from what PBS says of its vnodes, resources and queues."""

import itertools
from typing import AbstractSet, Dict, Optional, Set, Tuple

import attr

from nodefilter.errors import Error
from nodefilter.values import ResourceType
from placement.capacity.cluster import UNSET_INFINITE, Cluster
from placement.request.terms import is_group, is_term
from placement.vnodes.definitions import Definition
from placement.vnodes.inventory import Inventory
from placement.vnodes.table import drop_bad_values, tabulate_texts

from .pbsnodes import AVAILABLE, Nodes, section
from .qmgr import Objects, ServerSettings
from .queues import queues_of
from .vnode_attributes import Attributes, attributes_of


@attr.frozen
class VnodeResources:
    """Each vnode's `values`, the `definitions` of the site's own resources, and the `attributes` that we follow."""

    values: Objects
    definitions: Dict[str, Definition]
    attributes: Attributes

    @classmethod
    def of(cls, nodes: Nodes, settings: ServerSettings) -> "VnodeResources":
        """Take the resources out of a listing, without ours and those that users may not see."""
        hidden = _hidden(settings)
        values = {name: section(attributes, AVAILABLE) for name, attributes in nodes.items()}
        present = set(itertools.chain.from_iterable(values.values()))
        left_out = hidden | set(filter(_is_ours, present))
        for own in values.values() if left_out else ():
            for key in left_out.intersection(own):
                del own[key]
        definitions = {}
        for name, attributes in settings.resources.items():
            key = name.lower()
            is_on_vnodes = key in present or "h" in attributes.get("flag", "")
            if is_on_vnodes and key not in hidden and not _is_ours(key):
                definitions[key] = _definition(name, attributes)
        return cls(values, definitions, attributes_of(nodes))

    def usable_inventory(self) -> Tuple[Inventory, Dict[str, str]]:
        """Make the inventory, leaving out bad values, and give each vnode's problem if it has one.

        On a live server, one vnode must not stop all the others.
        """
        problems: Dict[str, str] = {}
        table = tabulate_texts(self.values, self.definitions, problems.__setitem__)
        drop_bad_values(table, problems.__setitem__)
        return Inventory(table.with_attributes(self.attributes)), problems


def cluster_of(
    nodes: Nodes,
    settings: ServerSettings,
    scheduled: Optional[AbstractSet[str]] = None,
    reservations: Optional[Objects] = None,
    inventory: Optional[Inventory] = None,
) -> Cluster:
    """Make the cluster of these nodes and settings.

    Give the `inventory` of the nodes if it is at hand. Without it, a bad value on a vnode raises `Error`.
    """
    if inventory is None:
        inventory, problems = VnodeResources.of(nodes, settings).usable_inventory()
        for problem in problems.values():
            raise Error(problem)
    if scheduled is not None:
        # The scheduler checks every boolean, listed or not.
        booleans = {name for name, each in inventory.schema.types.items() if each is ResourceType.BOOLEAN}
        scheduled = booleans.union(_understood(scheduled, inventory))
    return Cluster(inventory, scheduled, queues_of(nodes, settings, inventory, reservations or {}), _hidden(settings))


def _is_ours(name: str) -> bool:
    return is_term(name) or is_group(name)


def _understood(scheduled: AbstractSet[str], inventory: Inventory) -> Set[str]:
    """In lower case. The scheduler knows a resource only as it is spelt in its definition."""
    spellings = {name: each.spelling for name, each in inventory.table.definitions.items() if each.spelling}
    bare = {entry: entry.lstrip(UNSET_INFINITE) for entry in scheduled}
    return {entry.lower() for entry, name in bare.items() if name == spellings.get(name.lower(), name.lower())}


def _hidden(settings: ServerSettings) -> Set[str]:
    """Flag i hides a resource from users, and a filter must not be a way to probe it."""
    return {name.lower() for name, attributes in settings.resources.items() if "i" in attributes.get("flag", "")}


def _definition(name: str, attributes: Dict[str, str]) -> Definition:
    flags = attributes.get("flag", "")
    restricted = "r" in flags or "h" not in flags
    spelling = "" if name == name.lower() else name
    return Definition(ResourceType(attributes["type"]), "n" in flags, restricted, spelling)
