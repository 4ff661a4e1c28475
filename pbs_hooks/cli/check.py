"""`check`: whether a job could run."""

import argparse
import getpass
import json
import os
import time
from typing import Any, Dict, List, Optional, Sequence

from nodefilter.errors import Error, excerpt
from pbs_hooks.check.blind_spots import unfollowed
from pbs_hooks.check.dry_run import dry_run, queue_named
from pbs_hooks.check.submitter import Submitter
from pbs_hooks.check.verdict import Verdict
from pbs_hooks.config import Config
from pbs_hooks.qsub.options import read_options, read_request, unread_directives
from pbs_hooks.qsub.values import attributes_in
from pbs_hooks.server.calendars import NO_WORK, Work
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import UnknownJob
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.vnode_state import load_with, tagging_of
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.request.select import FILTER_KEYS

from .listed import read_work, status_of
from .sooner import Draft, Suggestion, Waiting, suggestions
from .sources import Source, load_config, load_source, read_file
from .terminal import style, warn


def check(options: argparse.Namespace) -> int:
    """Say whether a job could run, and for one that would wait, what would start sooner."""
    source = load_source(options)
    script = _script(options.arguments)
    config = load_config(options.config, source.settings)
    submitter = Submitter(getpass.getuser(), source.settings, _has_job if source.is_live else None)
    work = read_work(Commands.of_this_host(), source.settings) if source.is_live else NO_WORK
    site = _site(source.nodes, source.cluster, config, work)
    verdict = dry_run(options.arguments, script, site, submitter)

    def vnodes_on(cluster: Cluster) -> List[List[str]]:
        if cluster is source.cluster:
            return _vnodes(verdict)
        return _vnodes(dry_run(options.arguments, script, _site(source.nodes, cluster, config, work), submitter))

    for doubt in source.doubts(" ".join([*options.arguments, script]), vnodes_on):
        warn(doubt)
    queue = queue_named(options.arguments, script, source.settings)
    blind_spots = [*source.blind_spots, *unfollowed(source.settings, source.nodes, queue, submitter.user)]
    now = int(time.time())
    waiting = _waiting(verdict, options.arguments, script, source)
    sooner = suggestions(waiting, site, source.settings, work, now) if waiting else []
    if options.json:
        print(json.dumps(_as_data(verdict, blind_spots, sooner)))
    else:
        print(verdict.text(options.now, style()))
        for suggestion in sooner:
            print("\n".join(suggestion.lines(now)))
        if source.blind_spots:
            print("\n  ".join(["Not considered:", *blind_spots]))
    return 0 if verdict.is_yes(options.now) else 1


def _waiting(verdict: Verdict, arguments: Sequence[str], script: str, source: Source) -> Optional[Waiting]:
    """Give the job if it would wait for vnodes. No change to them helps one with a hold, a time or a dependency."""
    if verdict.job is None or verdict.startable:
        return None
    request = read_request(arguments, script, source.settings.server.get("default_qsub_arguments", ""))
    if request.options.keys() & {"-h", "-a"} or "depend" in attributes_in(request.checked):
        return None
    try:
        draft = Draft.of(request, arguments, source.cluster)
    except Error:
        return None
    is_in_the_script = any(f"{key}=" in script.lower() for key in FILTER_KEYS)
    return Waiting(verdict.job, draft, request.options.get("-q", "").strip(), keeps_filters=is_in_the_script)


def _site(nodes: Nodes, cluster: Cluster, config: Config, work: Work) -> Site:
    """If the nodes have no tags, it is as if nodefilter had just been installed."""
    tagging = tagging_of(nodes, cluster.inventory)
    load = load_with(nodes, cluster, work)
    return Site(cluster, load, tagging, config) if tagging.tags else Site.idle(cluster, config, load)


def _has_job(name: str) -> bool:
    try:
        status_of(Commands.of_this_host(), name)
    except Error as error:
        return not isinstance(error, UnknownJob)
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
    for word in ("#SBATCH", "#BSUB"):
        if any(line.lstrip().startswith(word) for line in script.splitlines()):
            warn(f"{name} has {word} lines, which qsub and check ignore. Write them as #PBS lines.")
    for number in unread_directives(script)[:1]:
        warn(f"qsub skips the #PBS line {number} of {name}, since it reads only up to the first command.")
    return script


def _as_data(verdict: Verdict, blind_spots: Sequence[str], sooner: Sequence[Suggestion]) -> Dict[str, Any]:
    data: Dict[str, Any] = {"accepted": verdict.accepted, "message": verdict.message}
    if verdict.accepted:
        chunks = [
            {"count": chunk.count, "resources": {field.key: field.value for field in chunk.fields}, "vnodes": vnodes}
            for chunk, vnodes in verdict.chunks
        ]
        data.update(now=verdict.startable, select=verdict.select, same=dict(verdict.same), chunks=chunks)
        data["start"] = verdict.start
        data["sooner"] = [suggestion.as_data() for suggestion in sooner]
        data["not_considered"] = blind_spots
    return data
