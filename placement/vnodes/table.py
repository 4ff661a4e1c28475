"""The vnodes' resources as text, by column. This is what a snapshot stores."""

import collections
import itertools
from typing import Callable, DefaultDict, Dict, List, Mapping, Optional, Tuple

import attr

from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType, read

from .definitions import BUILT_IN, Definition, infer

Column = Dict[str, List[int]]
# Takes the name of a vnode, and what is wrong with it.
Report = Callable[[str, str], None]
# In place of an attribute's name, for the further names that vnodes and their hosts go by.
ALIASES = "aliases"


@attr.frozen
class Table:
    """The resources of all vnodes, by column.

    Vnodes are in order of host, and `host_ends` has the position after each host's last one.

    `columns` maps a resource and a value to positions. `repeats` has the positions whose value is
    another vnode's, already counted for the same host. `indirect` has the resources with any value of another vnode's.
    `attributes` is like `columns`, for those of PBS's attributes that we follow.
    """

    names: List[str]
    host_ends: List[int]
    definitions: Dict[str, Definition]
    columns: Dict[str, Column]
    repeats: Dict[str, List[int]]
    indirect: List[str] = attr.Factory(list)
    attributes: Dict[str, Column] = attr.Factory(dict)

    def with_attributes(self, attributes: Mapping[str, Mapping[str, List[str]]]) -> "Table":
        """Add attributes, given as the names of the vnodes that have each value of each."""
        positions = {name: position for position, name in enumerate(self.names)}
        columns = {
            key: {value: [positions[name] for name in names] for value, names in by_value.items()}
            for key, by_value in attributes.items()
        }
        return attr.evolve(self, attributes=columns)


def follow(vnode: str, value_on: Callable[[str], Optional[str]]) -> Tuple[str, Optional[str]]:
    """Give the vnode that owns a value, and the value. PBS writes a shared one as `@owner`, and allows one hop."""
    value = value_on(vnode)
    if value is not None and value.startswith("@"):
        return value[1:], value_on(value[1:])
    return vnode, value


def _text(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _row(name: str, resources: Mapping[str, str]) -> Mapping[str, str]:
    """Give a vnode's resources without the empty ones, and with its host and its name, as PBS lists most already."""
    if not name:
        raise Error("a vnode is listed without a name.")
    if "host" in resources and "vnode" in resources and all(resources.values()):
        return resources
    return {"host": name, "vnode": name, **{key: text for key, text in resources.items() if text}}


def _raise(_vnode: str, problem: str) -> None:
    raise Error(problem)


def tabulate(vnodes: Mapping[str, Mapping[str, object]], declared: Mapping[str, Definition]) -> Table:
    """Make a table of resources that may be any Python values, under names in any case."""
    texts = {name: {key.lower(): _text(value) for key, value in own.items()} for name, own in vnodes.items()}
    return tabulate_texts(texts, declared, _raise)


def tabulate_texts(
    vnodes: Mapping[str, Mapping[str, str]], declared: Mapping[str, Definition], report: Report
) -> Table:
    """Make a table of resources as PBS writes them, under names in lower case.

    A value that points nowhere is reported. If `report` returns, it counts as unset.
    """
    rows = {name: _row(name, resources) for name, resources in vnodes.items()}
    hosts: Dict[str, List[str]] = {}
    for name, row in rows.items():
        hosts.setdefault(row["host"].lower(), []).append(name)
    names = list(itertools.chain.from_iterable(hosts.values()))
    columns: DefaultDict[str, Column] = collections.defaultdict(dict)
    repeats: Dict[str, List[int]] = {}
    shared = {text[1:] for row in rows.values() for text in row.values() if text[0] == "@"}
    counted = set()
    for position, name in enumerate(names):
        for resource, text in rows[name].items():
            if name in shared or text[0] == "@":
                owner, text = _owned_value(rows, name, resource, report)
                share = (rows[name]["host"].lower(), resource, owner)
                if share in counted:
                    repeats.setdefault(resource, []).append(position)
                counted.add(share)
            columns[resource].setdefault(text, []).append(position)
    for column in columns.values():
        column.pop("", None)
    definitions = {**BUILT_IN, **declared}
    for resource, column in columns.items():
        if resource not in definitions:
            definitions[resource] = infer(resource, column)
    host_ends = list(itertools.accumulate(map(len, hosts.values())))
    indirect = {resource for row in rows.values() for resource, text in row.items() if text[0] == "@"} if shared else ()
    return Table(names, host_ends, definitions, dict(columns), repeats, sorted(indirect))


def drop_bad_values(table: Table, report: Report) -> None:
    """Report and unset each value that is not of its resource's type."""
    for resource, column in table.columns.items():
        if table.definitions[resource].type in (ResourceType.STRING, ResourceType.ARRAY):
            continue
        for text in list(column):
            try:
                read(table.definitions[resource].type, text)
            except Error as error:
                for position in column.pop(text):
                    vnode = table.names[position]
                    report(vnode, f"{excerpt(vnode)} has a bad {resource}: {error}.")


def _owned_value(rows: Mapping[str, Mapping[str, str]], name: str, resource: str, report: Report) -> Tuple[str, str]:
    owner, text = follow(name, lambda vnode: rows.get(vnode, {}).get(resource))
    if owner not in rows:
        report(name, f"{excerpt(name)} takes its {excerpt(resource)} from {excerpt(owner)}, which is not listed.")
    return owner, text or ""
