"""Where the command gets its cluster and config from."""

import argparse
import sys
from pathlib import Path
from typing import Callable, Optional, Set, Tuple, TypeVar

from nodefilter.conditions import Resource
from nodefilter.errors import Error
from nodefilter.values import Kind
from placement.cluster import Cluster

from ..commands import Commands
from ..config import Config, read_config
from ..example import example_nodes, example_settings
from ..live import cluster_of, read_live
from ..readers.nodes import decimals, is_json, read_nodes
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


def load_cluster(options: argparse.Namespace) -> Tuple[Cluster, Set[str]]:
    """The cluster, and the resources whose values the source may have changed."""
    if options.resources and not options.nodes:
        raise Error("--resources goes with --nodes.")
    if options.example:
        return cluster_of(example_nodes(), example_settings()), set()
    if options.nodes:
        settings = read_file(options.resources, read_server) if options.resources else ServerSettings()
        return read_file(options.nodes, lambda text: _from_listing(text, settings))
    try:
        return read_live(Commands.of_this_host())[0], set()
    except Error as error:
        raise Error(f"{error}\nWithout a server, give --nodes FILE or --example.") from None


def _from_listing(text: str, settings: ServerSettings) -> Tuple[Cluster, Set[str]]:
    nodes = read_nodes(text)
    cluster = cluster_of(nodes, settings)
    for name, kind in cluster.inventory.schema.kinds.items():
        cluster.inventory.values(Resource(name, kind))  # A bad value is the file's fault, not a later job's.
    floats = {name.lower() for name, each in settings.resources.items() if each["type"] == Kind.FLOAT.value}
    return cluster, decimals(nodes) - floats if is_json(text) else set()
