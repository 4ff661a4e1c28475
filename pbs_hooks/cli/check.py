"""`check`: whether a job could run."""

import argparse
import getpass
import json
import os
from typing import Any, Dict, List, Sequence

from nodefilter.errors import Error, excerpt
from pbs_hooks.check.blind_spots import unfollowed
from pbs_hooks.check.dry_run import dry_run, queue_named
from pbs_hooks.check.submitter import Submitter
from pbs_hooks.check.verdict import Verdict
from pbs_hooks.config import Config
from pbs_hooks.qsub.options import read_options, unread_directives
from pbs_hooks.server.calendars import NO_WORK, Work
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.vnode_state import load_with, tagging_of
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster

from .listed import read_work, status_of
from .sources import load_config, load_source, read_file
from .terminal import style, warn


def check(options: argparse.Namespace) -> int:
    source = load_source(options)
    script = _script(options.arguments)
    config = load_config(options.config, source.settings)
    submitter = Submitter(getpass.getuser(), source.settings, _has_job if source.is_live else None)
    work = read_work(Commands.of_this_host(), source.settings) if source.is_live else NO_WORK

    def judged(cluster: Cluster) -> Verdict:
        return dry_run(options.arguments, script, _site(source.nodes, cluster, config, work), submitter)

    verdict = judged(source.cluster)
    for doubt in source.doubts(" ".join([*options.arguments, script]), lambda each: _vnodes(judged(each))):
        warn(doubt)
    queue = queue_named(options.arguments, script, source.settings)
    blind_spots = [*source.blind_spots, *unfollowed(source.settings, source.nodes, queue, submitter.user)]
    if options.json:
        print(json.dumps(_as_data(verdict, blind_spots)))
    else:
        print(verdict.text(options.now, style()))
        if source.blind_spots:
            print("\n  ".join(["Not considered:", *blind_spots]))
    return 0 if verdict.is_yes(options.now) else 1


def _site(nodes: Nodes, cluster: Cluster, config: Config, work: Work) -> Site:
    """If the nodes have no tags, it is as if nodefilter had just been installed."""
    tagging = tagging_of(nodes, cluster.inventory)
    load = load_with(nodes, cluster, work)
    return Site(cluster, load, tagging, config) if tagging.tags else Site.idle(cluster, config, load)


def _has_job(name: str) -> bool:
    try:
        status_of(Commands.of_this_host(), name)
    except Error as error:
        return "Unknown Job Id" not in str(error)
    return True


def _vnodes(verdict: Verdict) -> List[List[str]]:
    return [vnodes for _, vnodes in verdict.chunks]


def _script(arguments: List[str]) -> str:
    _, rest = read_options(arguments)
    if not rest or arguments[: -len(rest)][-1:] == ["--"]:
        return ""
    if len(rest) > 1:
        raise Error(f"qsub takes one script after its options, not '{excerpt(' '.join(rest))}'. Check the quotes.")
    if rest[0] != "-" and not os.path.exists(rest[0]):
        warn(f"there is no {excerpt(rest[0])}, so its #PBS lines are left out.")
        return ""
    return read_file(rest[0], lambda text: _as_its_author_sees_it(text, excerpt(rest[0])), "utf-8")


def _as_its_author_sees_it(text: str, name: str) -> str:
    """The answer is for the script as its author sees it. A warning says where qsub would see it otherwise."""
    if text.startswith("\ufeff"):
        warn(f"{name} starts with a byte order mark, so qsub would skip its #PBS lines. Save it without one.")
    if "\r" in text:
        warn(f"{name} has Windows line ends, which the job's shell would trip over. Run: dos2unix {name}")
    script = "".join(line + "\n" for line in text.lstrip("\ufeff").splitlines())
    for number in unread_directives(script)[:1]:
        warn(f"qsub skips the #PBS line {number} of {name}, since it reads only up to the first command.")
    return script


def _as_data(verdict: Verdict, blind_spots: Sequence[str]) -> Dict[str, Any]:
    data: Dict[str, Any] = {"accepted": verdict.accepted, "message": verdict.message}
    if verdict.accepted:
        chunks = [
            {"count": chunk.count, "resources": {field.key: field.value for field in chunk.fields}, "vnodes": vnodes}
            for chunk, vnodes in verdict.chunks
        ]
        data.update(now=verdict.startable, select=verdict.select, same=dict(verdict.same), chunks=chunks)
        data["start"] = verdict.start
        data["not_considered"] = blind_spots
    return data
