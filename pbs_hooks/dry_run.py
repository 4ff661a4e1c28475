"""From qsub's arguments to the verdict that the queuejob hook would give."""

import re
from typing import List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, did_you_mean, excerpt
from nodefilter.values import Kind
from placement.cluster import LAYOUT_RESOURCES, Cluster
from placement.fit import Fit, GaveUp
from placement.layout import LAYOUT_KEYS
from placement.load import Load
from placement.plan import need_of
from placement.search import Situation
from placement.select import FILTER_KEYS, TAG_KEY, Chunk, format_select, has_filter
from placement.sets import Sets
from placement.wish import Part

from .config import Config
from .names import RESOURCES
from .old_style import chunk_resources
from .qsub import Submission, read_options, requested_resources
from .queuejob import admit

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
_PBS_SIZE = re.compile(r"[0-9]+[kmgtp]?[bw]?", re.IGNORECASE)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_EARLY_BRACKET = re.compile(r"\)(?!\+|:|$)")
_PLACE_WORDS = ("free", "pack", "scatter", "vscatter", "excl", "exclhost", "shared", "group")


@attr.frozen
class Verdict:
    """`chunks` pairs each chunk of the rewritten select with the vnodes that it may be placed on."""

    accepted: bool
    message: str
    chunks: Tuple[Tuple[Chunk, List[str]], ...] = ()
    same: Mapping[str, str] = attr.Factory(dict)

    @property
    def select(self) -> str:
        return format_select(chunk for chunk, _ in self.chunks)


def submission_of(arguments: Sequence[str], script: str, cluster: Cluster) -> Submission:
    """What the hook would see. A well-formed name with a value is taken to be one of the site's resources."""
    found = requested_resources(arguments, script)
    defined = {*RESOURCES, *cluster.inventory.schema.kinds}
    known = {name: value for name, value in found.items() if name in defined or (value and _NAME.fullmatch(name))}
    unknown = ",".join(f"{name}={found[name]}" for name in found if name not in known)
    return Submission(known, unknown, tuple(arguments), queue=dict(read_options(arguments)[0]).get("-q", ""))


def dry_run(
    arguments: Sequence[str], script: str, cluster: Cluster, config: Config, load: Optional[Load] = None
) -> Verdict:
    """Without a `load` the cluster is taken to be empty."""
    try:
        submission = submission_of(arguments, script, cluster)
        _check_as_qsub(submission)
        admission = admit(
            submission, cluster, load or Load.empty(cluster.inventory), Sets({}, config.limits), config, 0
        )
        _check_as_server({**submission.resources, **admission.changes}, admission.chunks, cluster)
    except Error as error:
        return Verdict(False, str(error))
    planned = admission.plan
    situation = Situation(cluster, cluster.any_queue, "", Load.empty(cluster.inventory))
    chunks = tuple((chunk, _usable(part, situation)) for chunk, part in zip(admission.chunks, planned.parts))
    if planned.never:
        return Verdict(True, f"the job would wait for vnodes to be added. As it is, {planned.never}", chunks)
    doubt = "" if planned.in_queue else ", but not on the vnodes of its queue"
    return Verdict(True, f"the job can run{doubt}.", chunks, planned.same)


def _usable(part: Part, situation: Situation) -> List[str]:
    inventory, need = situation.cluster.inventory, need_of(part, situation)
    try:
        mask = Fit(inventory, "").usable(need)
    except GaveUp:
        mask = need.eligible
    return list(inventory.named(mask))


def _check_as_qsub(submission: Submission) -> None:
    select = submission.resources.get("select", "")
    if has_filter(select) and _EARLY_BRACKET.search(_QUOTED.sub("", select)):
        raise Error("qsub would refuse the ')' in the middle of the select. Group with { } there.")
    if submission.unknown and not any(key in submission.resources for key in FILTER_KEYS) and not has_filter(select):
        raise Error(f"PBS would refuse '{excerpt(submission.unknown.partition('=')[0])}', which is no resource.")
    for word in filter(None, submission.resources.get("place", "").lower().split(":")):
        if word.partition("=")[0] not in _PLACE_WORDS:
            raise Error(f"qsub would refuse place={excerpt(word)}. {did_you_mean(word, _PLACE_WORDS)}")


def _check_as_server(changed: Mapping[str, object], chunks: Sequence[Chunk], cluster: Cluster) -> None:
    """What PBS itself refuses once the hook has accepted."""
    resources = {name: str(value) for name, value in changed.items() if value}
    beside = list(chunk_resources(resources, cluster.inventory))
    if "select" in resources and beside:
        raise Error(f"PBS would refuse -l {beside[0]}= beside a select. Put it in the chunks.")
    if "place" in resources and "select" not in resources:
        raise Error("PBS would refuse place= without select=.")
    if not any(chunk.count for chunk in chunks):
        raise Error("PBS would refuse a select of no chunks.")
    kinds = {**cluster.inventory.schema.kinds, **dict.fromkeys(LAYOUT_RESOURCES, Kind.LONG), TAG_KEY: Kind.ARRAY}
    for chunk in chunks:
        keys = [field.key for field in chunk.fields]
        for field in chunk.fields:
            if field.key not in kinds:
                advice = did_you_mean(field.key, [*kinds, *FILTER_KEYS, *LAYOUT_KEYS])
                raise Error(f"PBS would refuse the unknown resource '{excerpt(field.key)}'. {advice}")
            if keys.count(field.key) > 1:
                raise Error(f"PBS would refuse '{field.key}' twice in one chunk.")
            if kinds[field.key] is Kind.SIZE and not _PBS_SIZE.fullmatch(field.value):
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number, such as 1536mb.")
            if kinds[field.key] is Kind.LONG and not field.value.isdigit():
                raise Error(f"PBS would refuse {excerpt(field.text)}. Write a whole number.")
