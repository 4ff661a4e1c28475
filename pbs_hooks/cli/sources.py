"""Where the command gets its cluster and config from."""

import argparse
import re
import sys
from pathlib import Path
from typing import Callable, Iterator, Optional, Tuple, TypeVar

import attr

from nodefilter.errors import Error
from nodefilter.values import ResourceType, read_number
from pbs_hooks.config import Config, read_config
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import Nodes, is_json, read_nodes
from pbs_hooks.server.qmgr import ServerSettings, read_server
from pbs_hooks.state.live import read_live
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.cluster import Cluster
from placement.vnodes.definitions import BUILT_IN

from .example import example_nodes, example_settings

T = TypeVar("T")

_SAVE_TEXT = "Save the output of: pbsnodes -av"
# A value with a leading zero, and not a time such as 01:00:00.
_PADDED = re.compile(r"(?<![\w:])0[0-9]+(?![0-9]|:[0-9])")


def read_file(name: str, reader: Callable[[str], T], encoding: str = "utf-8-sig") -> T:
    """Give a file's text to a `reader`, and put the file's name into its errors. `-` is the standard input."""
    try:
        # Comments on vnodes and in scripts come in any encoding, and no value that PBS accepts is outside ASCII.
        text = (sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes()).decode(encoding, errors="replace")
    except OSError as error:
        raise Error(f"cannot read {name}: {error.strerror}.") from None
    try:
        if "\0" in text:
            raise Error("this is not plain text. Save it as UTF-8.")
        return reader(text)
    except Error as error:
        raise Error(f"{'standard input' if name == '-' else name}: {error}") from None


def load_config(name: Optional[str], settings: Optional[ServerSettings] = None) -> Config:
    """Read the config in the file of this `name`, or else the one that the server's `settings` show."""
    if name:
        return read_file(name, read_config)
    installed = SiteSummary.shown_in(settings) if settings else None
    return installed.config if installed else Config()


@attr.frozen
class Source:
    """The cluster that a command asks about. `blind_spots` is what an answer from it cannot take into account."""

    cluster: Cluster
    nodes: Nodes
    settings: ServerSettings
    blind_spots: Tuple[str, ...] = ()
    is_json: bool = False
    is_live: bool = False

    def doubts(self, asked: str, answer: Callable[[Cluster], object]) -> Iterator[str]:
        """Warn of each resource in `asked` that may be misread, or whose guessed type decides the `answer`."""
        declared = {*BUILT_IN, *map(str.lower, self.settings.resources)}
        table = self.cluster.inventory.table
        for name, column in sorted(table.columns.items()):
            if name not in asked.lower():
                continue
            if self.is_json and self._may_have_lost_zeros(name, asked, is_declared=name in declared):
                yield f"JSON may print a string such as 005 as the number 5, so {name} may be misread. {_SAVE_TEXT}"
                continue
            if not any(map(_is_decimal, column)):
                continue
            taken = table.definitions[name].type
            other = ResourceType.FLOAT if taken is ResourceType.STRING else ResourceType.STRING
            is_guessed = name not in declared and None not in map(read_number, column)
            if self.is_json and not (name in declared and taken is ResourceType.FLOAT):
                yield f"JSON prints a string such as 8.10 as the number 8.1, so {name} may be misread. {_SAVE_TEXT}"
            elif is_guessed and answer(self._cluster_with(name, other)) != answer(self.cluster):
                yield (
                    f"{name} is taken to be a {taken.value}, and as a {other.value} the answer would differ: "
                    "8.10 is above 8.6 only as a string. Give --resources, saved from: qmgr -c 'print server'"
                )

    def _may_have_lost_zeros(self, name: str, asked: str, is_declared: bool) -> bool:
        table = self.cluster.inventory.table
        if not any(text.isdigit() and not text.startswith("0") for text in table.columns[name]):
            return False
        if is_declared:
            return not table.definitions[name].type.numeric
        return name != "ngpus" and _PADDED.search(asked) is not None

    def _cluster_with(self, name: str, resource_type: ResourceType) -> Cluster:
        resources = {**self.settings.resources, name: {"type": resource_type.value, "flag": "h"}}
        return cluster_of(self.nodes, attr.evolve(self.settings, resources=resources))


def _is_decimal(text: str) -> bool:
    """Such as 8.1, which in JSON may stand for the string 8.10."""
    return "." in text and text.replace(".", "", 1).isdigit()


def load_source(options: argparse.Namespace) -> Source:
    """Read the example, a saved listing or the live server, as the options say."""
    if options.resources and not options.nodes:
        raise Error("--resources goes with --nodes.")
    if options.example:
        nodes = example_nodes()
        return Source(cluster_of(nodes, example_settings()), nodes, example_settings())
    if options.nodes:
        settings = read_file(options.resources, read_server) if options.resources else ServerSettings()
        return read_file(options.nodes, lambda text: _from_listing(text, settings))
    try:
        live = read_live(Commands.of_this_host())
    except Error as error:
        raise Error(f"{error}\nWithout a server, give --nodes FILE or --example.") from None
    blind_spots = _blind_spots(live.settings, knows_scheduler=live.scheduled is not None)
    return Source(live.cluster, live.nodes, live.settings, blind_spots, is_live=True)


def _blind_spots(settings: ServerSettings, knows_scheduler: bool) -> Tuple[str, ...]:
    installed = SiteSummary.shown_in(settings) is not None
    spots = ["the site's other hooks (to run them without queueing a job, give qsub -l node_filter_check=ever)"]
    if not settings.queues:
        spots.append("queues, defaults and job-wide resources (give --resources)")
    if not installed:
        spots.append("the site's config (the server shows none)")
    if not installed and not knows_scheduler:
        spots.append("which resources the scheduler checks")
    return tuple(spots)


def _from_listing(text: str, settings: ServerSettings) -> Source:
    nodes = read_nodes(text)
    site = SiteSummary.shown_in(settings)
    cluster = cluster_of(nodes, settings, site.scheduled if site else None)
    return Source(cluster, nodes, settings, _blind_spots(settings, False), is_json(text))
