"""Where the command gets its cluster and config from."""

import argparse
import sys
from pathlib import Path
from typing import Callable, Dict, Optional, TypeVar

import attr

from nodefilter.conditions import Resource
from nodefilter.errors import Error
from nodefilter.values import Kind
from placement.cluster import Cluster

from ..clusters import cluster_of
from ..commands import Commands
from ..config import Config, read_config
from ..example import example_nodes, example_settings
from ..live import read_live
from ..readers.nodes import Nodes, decimals, is_json, read_nodes
from ..readers.qmgr import ServerSettings, read_server

T = TypeVar("T")


def add_source_options(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--nodes", metavar="FILE", help="output of pbsnodes -av or qmgr's print node; - reads stdin")
    source.add_argument("--example", action="store_true", help="use an invented cluster (default: the live server)")
    parser.add_argument("--resources", metavar="FILE", help="output of qmgr -c 'print server', for the types")


def read_file(name: str, reader: Callable[[str], T]) -> T:
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}.") from None
    try:
        # Comments on vnodes and in scripts come in any encoding, and no value that PBS accepts is outside ASCII.
        text = data.decode("utf-8-sig", errors="replace")
        if "\0" in text:
            raise Error("this is not plain text. Save it as UTF-8.")
        return reader(text)
    except Error as error:
        raise Error(f"{'standard input' if name == '-' else name}: {error}") from None


def load_config(name: Optional[str]) -> Config:
    return read_file(name, read_config) if name else Config()


@attr.frozen
class Source:
    """`doubts` has a warning for each resource whose values or type the source may not give rightly."""

    cluster: Cluster
    nodes: Nodes
    doubts: Dict[str, str] = attr.Factory(dict)


def load_source(options: argparse.Namespace) -> Source:
    if options.resources and not options.nodes:
        raise Error("--resources goes with --nodes.")
    if options.example:
        nodes = example_nodes()
        return Source(cluster_of(nodes, example_settings()), nodes)
    if options.nodes:
        settings = read_file(options.resources, read_server) if options.resources else ServerSettings()
        return read_file(options.nodes, lambda text: _from_listing(text, settings))
    try:
        return Source(*read_live(Commands.of_this_host()))
    except Error as error:
        raise Error(f"{error}\nWithout a server, give --nodes FILE or --example.") from None


def _from_listing(text: str, settings: ServerSettings) -> Source:
    nodes = read_nodes(text)
    cluster = cluster_of(nodes, settings)
    kinds, doubts = cluster.inventory.schema.kinds, {}
    declared = {name.lower() for name in settings.resources}
    for name, kind in kinds.items():
        cluster.inventory.values(Resource(name, kind))  # A bad value is the file's fault, not a later job's.
    for name in decimals(nodes).intersection(kinds):
        if is_json(text) and not (name in declared and kinds[name] is Kind.FLOAT):
            doubts[name] = (
                f"JSON prints a string such as 8.10 as the number 8.1, so {name} may be misread. "
                "Save the output of: pbsnodes -av"
            )
        if name not in declared and kinds[name] is Kind.STRING:
            doubts[name] = (
                f"{name} is taken to be a string, so 2.25 is above 2.5, as with versions. Give --resources to be sure."
            )
    return Source(cluster, nodes, doubts)
