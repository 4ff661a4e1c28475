"""What the last of the queuejob hooks says of a job, which the site's own hooks have had by then."""

import contextlib
from pathlib import Path

from nodefilter.errors import Error, excerpt
from pbs_hooks.names import CHECK_EVERY_TERM, CHECK_KEY
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.resourcedef import read_resourcedef
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue

from .held_back import held_back
from .resources import Definitions
from .routing import as_queued
from .verdict import Verdict, judge_queued, judge_submitted


def answer(submission: Submission, site: Site, home: Path, now: int) -> str:
    """Give the text with which the hook answers a dry run."""
    if submission.check == CHECK_EVERY_TERM:
        return "the site's hooks have let every term through."
    if submission.check not in ("", "ever", "now"):
        return f"{CHECK_KEY} takes ever or now, not '{excerpt(submission.check or '')}'."
    definitions = Definitions.of(read_resourcedef(home), is_complete=True)
    try:
        if submission.unknown:
            raise definitions.unknown(submission.unknown.partition("=")[0])
        # What is read-only may have been set by a hook.
        definitions.check_job_wide((name, text) for name, text in submission.resources.items() if name == "place")
        verdict = judge_submitted(submission, site, definitions, now)
    except Error as error:
        verdict = Verdict.refusal(error)
    return verdict.text(must_start_now=submission.check == "now")


def refuse_if_never(submission: Submission, site: Site, now: int) -> None:
    """Raise `Error` for a job that could never run in its queue. What else is wrong is left to PBS."""
    verdict = None
    with contextlib.suppress(Error):
        if _has_the_same_filters_on_every_route(site.cluster.queue(submission.queue), site.cluster):
            job = as_queued(submission, site.cluster)
            # A site holds jobs back only for a while, so those may wait.
            verdict = None if held_back(job, site.cluster) else judge_queued(job, site, now)
    if verdict and not verdict.accepted:
        raise Error(verdict.message)


def _has_the_same_filters_on_every_route(queue: Queue, cluster: Cluster) -> bool:
    """Otherwise a job that one destination's filter shuts out may yet be routed to another."""
    destinations = [cluster.queues.get(name) for name in queue.routes]
    return all(each and not each.routes and each.site_filters() == queue.site_filters() for each in destinations)
