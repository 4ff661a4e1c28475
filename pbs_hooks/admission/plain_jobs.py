"""What a site can ask for plain jobs: its queue's filter, keeping off spare vnodes, and the layout defaults."""

import contextlib

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.names import PLAN_KEY
from pbs_hooks.qsub.old_style import single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.request.layout import lay_out
from placement.request.request import in_chunk
from placement.request.select import format_select, parse_select

from .reading import Changes, read_submission
from .steps import Admission, admit, typed


def admit_plain(submission: Submission, site: Site, now: int) -> Admission:
    """Give a plain job what the site asks for such jobs. It raises `Error` only for `layout.oversubscription`."""
    laid_out = _lay_out(submission, site.cluster, site.config) if site.config.layout.plain_jobs else {}
    resources = {**submission.resources, **{name: str(value) for name, value in laid_out.items()}}
    with contextlib.suppress(Error):
        admission = admit(read_submission(attr.evolve(submission, resources=resources), site), site, now)
        if admission.desired and (
            any(each.needs_tag for each in admission.desired.chunks) or PLAN_KEY in admission.changes
        ):
            return attr.evolve(admission, changes={**laid_out, **admission.changes})
    return Admission(laid_out)


def _lay_out(submission: Submission, cluster: Cluster, config: Config) -> Changes:
    if "nodes" in submission.resources:
        return {}
    select = submission.resources.get("select")
    try:
        written = parse_select(select) if select else (single_chunk(submission.resources, cluster.inventory),)
    except Error:
        return {}  # Not ours to judge.
    default_chunk = cluster.queue(submission.queue).default_chunk
    chunks = []
    for number, chunk in enumerate(written, 1):
        try:
            laid_out, _ = lay_out(chunk, (), default_chunk, config.layout.oversubscription)
        except Error as error:
            raise in_chunk(error, number, len(written)) from None
        chunks.append(laid_out)
    if tuple(chunks) == written:
        return {}
    if select:
        return {"select": format_select(chunks)}
    return typed({field.key: field.value for field in chunks[0].fields if field not in written[0].fields}, cluster)
