"""The commands that ask about vnodes: `nodes` and `classes`."""

import argparse
import json
import sys
from typing import Iterator, List, Optional

from nodefilter import Error, parse
from nodefilter.conditions import NAMING_RESOURCES, Resource, leaves
from nodefilter.errors import did_you_mean, excerpt, plural, printable
from nodefilter.resolver import resolve
from nodefilter.values import version_key
from pbs_hooks.server.vnode_state import idle_vnodes
from placement.capacity.cluster import Cluster
from placement.explain.tables import Bar, Cell, Row, Section, aligned, number
from placement.explain.typos import unknown_values
from placement.vnodes.bitset import count, mask_of
from placement.vnodes.classes import classes as classes_of
from placement.vnodes.classes import telling, texts
from placement.vnodes.folding import abridged, fold
from placement.vnodes.inventory import Inventory

from .sources import load_config, load_source
from .terminal import style, warn


def nodes(options: argparse.Namespace) -> int:
    """List the vnodes that match a filter. The exit status is 1 if none does."""
    if options.list and options.json:
        raise Error("give --list or --json, and not both.")
    parsed = parse(options.expression)
    source = load_source(options)
    aliases = load_config(options.config, source.settings).aliases

    def matching(cluster: Cluster) -> List[str]:
        inventory = cluster.inventory
        return list(inventory.named(inventory.allowed(resolve(parsed, inventory.schema, aliases))))

    def or_none(cluster: Cluster) -> Optional[List[str]]:
        try:
            return matching(cluster)
        except Error:
            return names  # With that type the filter makes no sense, so it was not meant.

    names = matching(source.cluster)
    for doubt in source.doubts(options.expression, or_none):
        warn(doubt)
    inventory = source.cluster.inventory
    conditions = [each.condition for each in resolve(parsed, inventory.schema, aliases)]
    for unknown in unknown_values((leaf for each in conditions for leaf in leaves(each)), inventory):
        if unknown.meant:
            warn(str(unknown))
    if options.json:
        print(json.dumps(names))
    else:
        for line in names if options.list else fold(names):
            print(printable(line))
        sys.stdout.flush()
        print(f"{len(names):,} of {plural(source.cluster.inventory.size, 'vnode')} match.", file=sys.stderr)
    return 0 if names else 1


def classes(options: argparse.Namespace) -> int:
    """List the kinds of node, and the other resources and aliases that a filter can use."""
    source = load_source(options)
    inventory = source.cluster.inventory
    by = [_resource(name, inventory) for name in options.by.split(",")] if options.by else telling(inventory)
    names = [("host_" if resource.whole_host else "") + resource.name for resource in by]
    found = {values: mask_of(each, inventory.size) for values, each in classes_of(inventory, by).items()}
    ordered = sorted(found.items(), key=lambda item: -count(item[1]))
    if options.json:
        data = [
            {
                "count": count(mask),
                "resources": {k: v for k, v in zip(names, values) if v},
                "vnodes": list(inventory.named(mask)),
            }
            for values, mask in ordered
        ]
        print(json.dumps(data))
        return 0
    idle = idle_vnodes(source.nodes, inventory)
    headings = (Cell(name, "title") for name in [*names, "names"])
    rows: List[Row] = [[number("vnodes", "title"), number("idle", "title"), "", *headings]]
    for values, mask in ordered:
        counts: Row = [number(count(mask)), number(count(mask & idle)), Bar(1 - count(mask & idle) / count(mask))]
        rows.append([*counts, *(excerpt(value, 24) or "-" for value in values), abridged(inventory.named(mask), 30)])
    others = list(_others(inventory, names)) if not options.by else []
    aliases = [[name, printable(text)] for name, text in load_config(options.config, source.settings).aliases.items()]
    more = [Section(title, (table,)) for title, table in (("Other resources", others), ("Aliases", aliases)) if table]
    print("\n".join([*aligned(rows, style()), *(line for section in more for line in section.lines(style()))]))
    return 0


def _resource(name: str, inventory: Inventory) -> Resource:
    resource = inventory.schema.find(name.strip().lower())
    if resource is None:
        raise Error(f"--by: unknown resource '{excerpt(name)}'. {did_you_mean(name, inventory.schema.types)}")
    return resource


def _others(inventory: Inventory, shown: List[str]) -> Iterator[Row]:
    for name in sorted(inventory.table.columns.keys() - set(shown)):
        resource_type = inventory.schema.types[name]
        # There can be very many names, and folding puts their numbers in order anyway.
        order = None if name in NAMING_RESOURCES else version_key
        values = sorted(set(texts(inventory, Resource(name, resource_type))) - {""}, key=order)
        yield [excerpt(name), resource_type.value, plural(len(values), "value"), abridged(values)]
