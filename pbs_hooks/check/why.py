"""Why a queued job waits, apart from its vnodes."""

import re
import time
from typing import Iterator, Mapping

from nodefilter.errors import excerpt, printable
from pbs_hooks.job.job import Job
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.site import Site
from placement.request.select import parse_select
from placement.request.terms import TAG_KEY, is_group, is_term, tags_in

_HOLDS = {"u": "its owner", "o": "an operator", "s": "the system", "p": "a bad password"}


def _our_wait(job: Job) -> str:
    stored = job.stored_request()
    reason = printable(stored.reason or job.comment)
    if stored.refusals:
        return f"nodefilter has refused its start, and it is tried again at {time.ctime(job.execution_time)}: {reason}"
    return f"nodefilter: {reason}"


def obstacles(job: Job, attributes: Mapping[str, str], settings: ServerSettings, site: Site) -> Iterator[str]:
    """Say what keeps a job back apart from its vnodes, such as a hold. `attributes` are the job's in `qstat -f`."""
    holds = attributes.get("Hold_Types", "n")
    depend = attributes.get("depend")
    for letter in holds.strip("n"):
        if letter == "s" and depend:
            yield f"It waits for other jobs: {excerpt(depend, 200)}."
        else:
            yield f"It is held by {_HOLDS.get(letter, letter)}. To release it: qrls -h {letter} {job.id}"
    if job.is_in_our_wait:
        yield _our_wait(job)
    elif job.execution_time and job.execution_time > time.time():
        yield f"It may not start before {time.ctime(job.execution_time)}."
    if job.stored_request().kept:
        yield f"It keeps its size and its alternative, as you may not change them: {job.stored_request().kept}"
    if settings.server.get("scheduling") == "False":
        yield "The admin has turned scheduling off."
    if settings.queues.get(job.queue, {}).get("started", "True") != "True":
        yield f"The queue {job.queue} is not started."
    if any(chunk.get(TAG_KEY) for chunk in parse_select(job.schedselect)) and not site.cluster.checks(TAG_KEY):
        yield f"The scheduler ignores filters. Ask the admin to put {TAG_KEY} on its resources: line."
    if job.is_eligible and not tags_in(job.schedselect) <= site.tagging.tags.keys():
        yield (
            "No vnode has its tag. If any match, nodefilter tags them within seconds, whatever PBS says. If waiting "
            "jobs use all the sets of vnodes that the site allows, it gets its tag when earlier ones have started."
        )


def what_pbs_says(job: Job) -> Iterator[str]:
    """Quote the job's comment, and explain each of our resources in it."""
    if job.comment and job.state != "W":
        yield f"PBS says: {printable(job.comment)}"
        yield from _translations(job.comment)


def _translations(comment: str) -> Iterator[str]:
    for name in dict.fromkeys(re.findall(r"nf_\w+", comment)):
        if is_term(name):
            yield f"{name} is how nodefilter says which vnodes the job may use. So too few of those are free."
            if "!=" in comment:
                yield "The values after != are those of one vnode that the job may not use. They are no fault."
        elif is_group(name):
            yield f"{name} is how nodefilter keeps the job to one of its choices. So none of those has room."


def despite_never(comment: str) -> Iterator[str]:
    """Explain a comment of "Can Never Run" on a job that we think can run."""
    if comment.startswith("Can Never Run"):
        yield (
            'PBS\'s "Can Never Run" is from its last cycle, and nodefilter may have tagged vnodes or altered the job '
            "since. If it stays, the scheduler misses the fit below, or applies a rule that we do not see, such as a "
            "limit or a licence. Show the admin both."
        )
