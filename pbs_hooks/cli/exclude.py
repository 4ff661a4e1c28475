"""`exclude`: keeping waiting jobs off some hosts, on top of their filters."""

import argparse
import contextlib
import re
import sys
from typing import Iterable, Set

from nodefilter import Error, parse
from nodefilter.conditions import Condition, leaves
from nodefilter.errors import excerpt
from nodefilter.patterns import read_pattern
from nodefilter.resolver import resolve
from pbs_hooks.job.exclusion import excluded_by, exclusion_of
from pbs_hooks.job.job import Job
from pbs_hooks.server.commands import Commands
from pbs_hooks.state.live import read_live
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.cluster import Cluster
from placement.explain.typos import refuse_typos
from placement.planner.placed import HOST
from placement.request.select import FILTER_KEYS
from placement.vnodes.bitset import VnodeSet, positions_of
from placement.vnodes.folding import abridged
from placement.vnodes.inventory import Inventory

from .listed import my_waiting_jobs, status_of

_NAME = re.compile(r"(?:[\w.*-]|\[[0-9,-]*\])+")
_SEPARATORS = re.compile(r"[\s,|]*")


def exclude(options: argparse.Namespace) -> int:
    """Keep waiting jobs off some hosts, or take that back."""
    names = _names(options.hosts)
    if not names and (options.hosts or not options.undo):
        raise Error("name the hosts to keep off, as in: nodefilter exclude n007 n[010-012]")
    commands = Commands.of_this_host()
    live = read_live(commands)
    if SiteSummary.shown_in(live.settings) is None:
        raise Error("nodefilter is not installed on this server.")
    listed = [status_of(commands, name) for name in options.jobs] if options.jobs else my_waiting_jobs(commands)
    inventory = live.cluster.inventory
    if options.undo:
        excluded = {host for job, _ in listed for host in _excluded(job)}
        hosts = {host for name in names for host in _named(name, excluded, inventory)} if names else excluded
    else:
        hosts = {host for name in names for host in _hosts(name, inventory)}
    if not listed:
        print("You have no waiting jobs.")
    failures = 0
    for job, _ in listed:
        try:
            print(f"{job.id} {_alter(job, hosts, options.undo, live.cluster, commands)}.", flush=True)
        except Error as error:
            failures += 1
            print(f"nodefilter: {job.id} is unchanged: {error}", file=sys.stderr)
    return int(failures > 0)


def _names(arguments: Iterable[str]) -> Set[str]:
    """An argument may be a list, as people paste them."""
    for text in arguments:
        if not _SEPARATORS.fullmatch(_NAME.sub("", text)):
            raise Error(f"'{excerpt(text)}' is not a host's name. Write it like n007, n[010-012] or n01*.")
    return {name for text in arguments for name in _NAME.findall(text)}


def _hosts(name: str, inventory: Inventory) -> Set[str]:
    """As PBS names them. The name of a vnode stands for its host."""
    if not inventory.with_names([name]):
        refuse_typos(leaves(_as_host(name, inventory)), inventory)
    return _named(name, set(), inventory)


def _named(name: str, excluded: Set[str], inventory: Inventory) -> Set[str]:
    """The hosts of that name, and those of the `excluded` that have it but are no longer there."""
    vnodes = inventory.with_names([name]) or inventory.mask(_as_host(name, inventory))
    hosts = _hosts_of(vnodes, inventory)
    if excluded:
        hosts.update(read_pattern(name.lower(), ranges=True).among(excluded))
    if not hosts:
        raise Error(f"no vnode has host '{excerpt(name)}'. No job was changed.")
    return hosts


def _as_host(name: str, inventory: Inventory) -> Condition:
    (alternative,) = resolve(parse(f"host=='{name}'"), inventory.schema)
    return alternative.condition


def _excluded(job: Job) -> Set[str]:
    """A job whose request cannot be read is reported when it comes to be altered."""
    with contextlib.suppress(Error):
        return set(excluded_by(job.stored_request().request.filters))
    return set()


def _hosts_of(vnodes: VnodeSet, inventory: Inventory) -> Set[str]:
    hosts = inventory.values(HOST)
    return {str(hosts[position]) for position in positions_of(vnodes)}


def _alter(job: Job, hosts: Set[str], is_undoing: bool, cluster: Cluster, commands: Commands) -> str:
    """Says what the job does afterwards."""
    if not job.alterable:
        raise Error(f"give its array, {job.array_id}." if job.is_subjob else "it does not wait.")
    before = excluded_by(job.stored_request().request.filters)
    after = before - hosts if is_undoing else before | hosts
    if after != before:
        # The hook puts back what the job has under this key. A default would then be a default no more.
        key = next((key for key in reversed(FILTER_KEYS) if key not in cluster.queue(job.queue).defaults), "nfilter")
        try:
            commands.run("qalter", "-l", f'{key}="{exclusion_of(after)}"', job.id)
        except Error as error:
            raise Error(_reason_in(str(error))) from None
    return f"keeps off {abridged(sorted(after), 200)}" if after else "has no hosts from exclude"


def _reason_in(refusal: str) -> str:
    """Our hook's first sentence, if the refusal is ours. Its tables are of no use on one line."""
    ours = re.search(r"nodefilter: (.*?\.)(?: |$)", refusal)
    return ours.group(1) if ours else refusal
