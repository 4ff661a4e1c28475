"""From qsub's arguments to the verdict, without a server: what qsub, the queuejob hook and PBS would each do."""

import os
import shlex
import time
from typing import Optional, Sequence

import attr

from nodefilter.errors import Error, did_you_mean, excerpt
from pbs_hooks.admission.plain_jobs import admit_plain
from pbs_hooks.admission.reading import Changes, is_for_us, read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.names import CHECK_KEY
from pbs_hooks.qsub.options import Illegal, QsubRequest, Submission, read_options, read_request
from pbs_hooks.qsub.respelling import check_spelling, respelt
from pbs_hooks.qsub.values import attributes_in, check_options, subjobs
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.site import Site
from pbs_hooks.state.summary import SiteSummary
from placement.capacity.cluster import Cluster
from placement.request.place import WORDS, parse_place
from placement.request.select import FILTER_KEYS, RESOURCE_NAME, has_filter
from placement.vnodes.definitions import BUILT_IN

from .resources import Definitions
from .submitter import Submitter
from .verdict import Verdict, judge_submitted
from .warnings import about_dropped, about_unsent


def dry_run(arguments: Sequence[str], script: str, site: Site, submitter: Optional[Submitter] = None) -> Verdict:
    """Judge the job that qsub would make of these arguments and this script."""
    submitter = submitter or Submitter()
    now = int(time.time())
    try:
        request = read_request(arguments, script, submitter.settings.server.get("default_qsub_arguments", ""))
        check_options(request.checked, _script_name(arguments))
        definitions = definitions_of(submitter.settings, site.cluster)
        submission = attr.evolve(_submission(request, arguments, definitions), user=submitter.user)
        _check_as_qsub(submission, definitions)
        if "-J" in request.options and "min_walltime" in submission.resources:
            raise Error("PBS would refuse min_walltime= for an array.")
        has_our_hooks = SiteSummary.shown_in(submitter.settings) is not None
        # Our hook refuses such a value if it can see it, which is on the command line.
        unseen = request.checked_resources[request.typed :] if has_our_hooks else []
        dropped = [pair for pair in unseen if definitions.is_dropped(*pair)]
        kept = {name: text for name, text in submission.resources.items() if (name, text) not in dropped}
        changes = hook_changes(attr.evolve(submission, resources=kept), site, now)
        unchanged = [pair for pair in request.checked_resources if pair[0] not in changes and pair not in dropped]
        definitions.check_job_wide(definitions.as_checked(unchanged))
        submitter.check(request.options, attributes_in(request.checked))
        resources = {name: "" if value is None else str(value) for name, value in changes.items()}
        verdict = judge_submitted(attr.evolve(submission, resources={**kept, **resources}), site, definitions, now)
        if submitter.has_job is not None and not has_our_hooks and is_for_us(submission, site.cluster):
            return _not_installed(verdict)
        return verdict.with_notes([*about_dropped(dropped), *about_unsent(request)])
    except Illegal as error:
        return Verdict.refusal(Error(f"{error}{_respelling(error.text, arguments, script, site, submitter)}"))
    except Error as error:
        return Verdict.refusal(error)


def _not_installed(verdict: Verdict) -> Verdict:
    """The answer still shows what the job would get, for a site that is trying nodefilter out."""
    refusal = "nodefilter is not installed on this server, so qsub would refuse a filter or a layout key."
    return Verdict.refusal(Error(f"{refusal}\nOnce it is, the answer will be:\n{verdict.text(must_start_now=False)}"))


def _respelling(text: str, arguments: Sequence[str], script: str, site: Site, submitter: Submitter) -> str:
    """For a value of -l that qsub refuses. A spelling is said to work only after a dry run of its own."""
    spelling = respelt(text)
    if spelling is None:
        return ""
    typed, _ = read_options(arguments)
    others = [word for pair in typed if pair != ("-l", text) for word in pair if word]
    trial = dry_run([*others, *shlex.split(spelling)], script if ("-l", text) in typed else "", site, submitter)
    if trial.accepted:
        return f"\nThis works:\n    {spelling}"
    return f"\nIt would be spelt:\n    {spelling}\nBut then: {trial.message}"


def queue_named(arguments: Sequence[str], script: str, settings: ServerSettings) -> str:
    """Give the queue that the job is sent to. It is empty for the default one, or if qsub would refuse the job."""
    try:
        return read_request(arguments, script, settings.server.get("default_qsub_arguments", "")).options.get("-q", "")
    except Error:
        return ""


def hook_changes(submission: Submission, site: Site, now: int) -> Changes:
    """Give what our queuejob hook would change in a job. Raises `Error` if it would refuse the job."""
    if is_for_us(submission, site.cluster):
        return admit(read_submission(submission, site), site, now).changes
    return admit_plain(submission, site, now).changes


def definitions_of(settings: ServerSettings, cluster: Cluster) -> Definitions:
    """Give the server's resources. Without saved settings, all that is known is what the vnodes have."""
    on_vnodes = {name: {"type": each.value, "flag": "h"} for name, each in cluster.inventory.schema.types.items()}
    inferred = {name: each for name, each in on_vnodes.items() if name not in BUILT_IN}
    return Definitions.of({**inferred, **settings.resources}, is_complete=settings != ServerSettings())


def _script_name(arguments: Sequence[str]) -> str:
    _, rest = read_options(arguments)
    return os.path.basename(rest[0]) if rest and "--" not in arguments else ""


def _submission(request: QsubRequest, arguments: Sequence[str], definitions: Definitions) -> Submission:
    """What the hook would see."""
    for text in request.lists:
        check_spelling(text)
    found = {name: value for name, value in request.resources.items() if name != CHECK_KEY}
    known = {name: value for name, value in found.items() if _is_defined(name, value, definitions)}
    unknown = ",".join(f"{name}={found[name]}" for name in found if name not in known)
    queue = request.options.get("-q", "").strip()
    return Submission(known, unknown, tuple(arguments), queue=queue, copies=subjobs(request.options.get("-J", "")) or 1)


def _is_defined(name: str, value: str, definitions: Definitions) -> bool:
    return name in definitions.known or bool(value and RESOURCE_NAME.fullmatch(name) and definitions.has(name))


def _check_as_qsub(submission: Submission, definitions: Definitions) -> None:
    select = submission.resources.get("select", "")
    if submission.unknown and not any(key in submission.resources for key in FILTER_KEYS) and not has_filter(select):
        raise definitions.unknown(submission.unknown.partition("=")[0])
    unknown = parse_place(submission.resources.get("place", "")).unknown
    if unknown:
        raise Error(f"qsub would refuse place={excerpt(unknown[0])}. {did_you_mean(unknown[0], WORDS)}")
