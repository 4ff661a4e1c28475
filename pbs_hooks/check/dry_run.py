"""From qsub's arguments to the verdict, without a server: what qsub, the queuejob hook and PBS would each do."""

import re
import time
from typing import Sequence

import attr

from nodefilter.errors import Error, did_you_mean, excerpt
from pbs_hooks.admission.plain_jobs import lay_out_plain
from pbs_hooks.admission.reading import Changes, is_for_us, read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.names import CHECK_KEY, RESOURCES
from pbs_hooks.qsub.options import Illegal, QsubRequest, Submission, read_request
from pbs_hooks.qsub.respelling import check_spelling, respelt
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.request.place import WORDS, parse_place
from placement.request.select import FILTER_KEYS, has_filter

from .verdict import Verdict, judge_submitted

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


def dry_run(arguments: Sequence[str], script: str, site: Site, server_defaults: str = "", user: str = "") -> Verdict:
    """`server_defaults` is the server's default_qsub_arguments."""
    now = int(time.time())
    try:
        request = read_request(arguments, script, server_defaults)
        submission = attr.evolve(_submission(request, arguments, site.cluster), user=user)
        _check_as_qsub(submission)
        if "-J" in request.options and "min_walltime" in submission.resources:
            raise Error("PBS would refuse min_walltime= for an array.")
        changes = _hook_changes(submission, site, now)
        resources = {name: "" if value is None else str(value) for name, value in changes.items()}
        return judge_submitted(attr.evolve(submission, resources={**submission.resources, **resources}), site, now)
    except Illegal as error:
        spelling = respelt(error.text)
        return Verdict.refusal(Error(f"{error}\nThis works:\n    {spelling}" if spelling else str(error)))
    except Error as error:
        return Verdict.refusal(error)


def _hook_changes(submission: Submission, site: Site, now: int) -> Changes:
    if is_for_us(submission, site.cluster):
        return admit(read_submission(submission, site), site, now).changes
    if site.config.layout.plain_jobs:
        return lay_out_plain(submission, site.cluster, site.config)
    return {}


def _submission(request: QsubRequest, arguments: Sequence[str], cluster: Cluster) -> Submission:
    """What the hook would see. A well-formed name with a value is taken to be one of the site's resources."""
    for text in request.lists:
        check_spelling(text)
    found = {name: value for name, value in request.resources.items() if name != CHECK_KEY}
    defined = {*RESOURCES, *cluster.inventory.schema.types}
    known = {name: value for name, value in found.items() if name in defined or (value and _NAME.fullmatch(name))}
    unknown = ",".join(f"{name}={found[name]}" for name in found if name not in known)
    return Submission(known, unknown, tuple(arguments), queue=request.options.get("-q", ""))


def _check_as_qsub(submission: Submission) -> None:
    select = submission.resources.get("select", "")
    if submission.unknown and not any(key in submission.resources for key in FILTER_KEYS) and not has_filter(select):
        raise Error(f"PBS would refuse '{excerpt(submission.unknown.partition('=')[0])}', which is no resource.")
    unknown = parse_place(submission.resources.get("place", "")).unknown
    if unknown:
        raise Error(f"qsub would refuse place={excerpt(unknown[0])}. {did_you_mean(unknown[0], WORDS)}")
