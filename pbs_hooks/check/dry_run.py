"""From qsub's arguments to the verdict, without a server: what qsub, the queuejob hook and PBS would each do."""

import re
from typing import Optional, Sequence

from nodefilter.errors import Error, did_you_mean, excerpt
from pbs_hooks.admission.admit import admit, is_for_us, lay_out_plain
from pbs_hooks.config import Config
from pbs_hooks.names import CHECK_KEY, RESOURCES
from pbs_hooks.qsub.options import Illegal, QsubRequest, Submission, read_request
from pbs_hooks.qsub.respelling import check_spelling, respelt
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.sets import Sets
from placement.request.select import FILTER_KEYS, has_filter

from .verdict import Verdict, judge_submitted

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_PLACE_WORDS = ("free", "pack", "scatter", "vscatter", "excl", "exclhost", "shared", "group")


def dry_run(
    arguments: Sequence[str],
    script: str,
    cluster: Cluster,
    config: Config,
    load: Optional[Load] = None,
    server_defaults: str = "",
) -> Verdict:
    """Without a `load` the cluster is taken to be empty. `server_defaults` is its default_qsub_arguments."""
    load, sets = load or Load.empty(cluster.inventory), Sets({}, config.limits)
    try:
        submission = _submission(read_request(arguments, script, server_defaults), arguments, cluster)
        _check_as_qsub(submission)
        if is_for_us(submission, cluster):
            changes = admit(submission, cluster, load, sets, config, 0).changes
        else:
            changes = lay_out_plain(submission, cluster, config) if config.layout.plain_jobs else {}
        resources = {**submission.resources, **{name: "" if new is None else str(new) for name, new in changes.items()}}
        return judge_submitted(resources, submission.queue, cluster, load, sets, config)
    except Illegal as error:
        spelling = respelt(error.text)
        return Verdict.refusal(Error(f"{error}\nThis works:\n    {spelling}" if spelling else str(error)))
    except Error as error:
        return Verdict.refusal(error)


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
    for word in filter(None, submission.resources.get("place", "").lower().split(":")):
        if word.partition("=")[0] not in _PLACE_WORDS:
            raise Error(f"qsub would refuse place={excerpt(word)}. {did_you_mean(word, _PLACE_WORDS)}")
