"""What we have decided about a job, in a line each for the server's log."""

import contextlib
from typing import Iterator, Mapping, Optional

from nodefilter.errors import Error, excerpt
from pbs_hooks.names import PLAN_KEY
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, LATER_SELECTS, format_select, parse_select, unquoted
from placement.request.terms import TAG_KEY, with_tag, without_terms

from .job import Job
from .stored import StoredPlan, StoredRequest

_LONGEST_PART = 900


def compiled(job: Job) -> str:
    """Write the line that says what a job has asked for, and what we have rewritten that to."""
    return f"compiled {asked_of(job)} to {_outcome(job.resources)}"


def asked_of(job: Job) -> str:
    """Describe what the job's owner and the site have asked for."""
    try:
        request = job.stored_request().request
    except Error as error:
        return str(error)
    in_effect = [unquoted(job.resources[key]) for key in FILTER_KEYS if job.resources.get(key)]
    asked = [*_asked(request), *(f"its queue's filter {text}" for text in in_effect if text not in request.filters)]
    return excerpt(", ".join(asked) or "the config of spare vnodes", _LONGEST_PART)


def altered(request: Request, select: str) -> str:
    """Write the line for a request that a qalter has changed, with the select that it is rewritten to."""
    asked = excerpt(", ".join(_asked(request)), _LONGEST_PART)
    return f"compiled {asked} to select={excerpt(select, _LONGEST_PART)}, for a qalter"


def patched(resources: Mapping[str, str], changes: Mapping[str, str], reason: str) -> str:
    """Write the line for `changes` that a period has made. With a `reason`, they give the job other choices."""
    after = {**resources, **changes}
    if "select" not in changes and TAG_KEY in changes:
        # PBS makes the select again from the job-wide resources.
        after["select"] = format_select(
            with_tag(without_terms(each), changes[TAG_KEY]) for each in parse_select(after["select"])
        )
    if reason:
        return f"moved to {_outcome(after)}, as {reason}"
    return f"compiled again to {_outcome(after)}, for its queue and the vnodes as they are now"


def kept(stored: StoredRequest) -> str:
    """Write the line that says why a job keeps its size and its alternative."""
    return f"it keeps its size and its alternative, as its owner may not change them: {stored.kept}"


def not_admitted(user: str, error: Error) -> str:
    """Write the line for a request that we have refused, with the first line of the error."""
    reason = str(error).partition("\n")[0]
    return f"refused a request of {excerpt(user)}: {excerpt(reason, _LONGEST_PART)}"


def refused(reason: str) -> str:
    """Write the line for a start that the guard has refused."""
    return f"its start was refused: {reason}"


def started(resources: Mapping[str, str]) -> Optional[str]:
    """Write the line for a start that the guard allows, or return None if the job had nothing to choose."""
    choices = ", ".join(chosen(resources))
    return f"it may start, with {choices}" if choices else None


def chosen(resources: Mapping[str, str]) -> Iterator[str]:
    """Give each choice that was made for the job, such as `model=bro` or `select2`."""
    with contextlib.suppress(Error):
        plan = StoredPlan.decode(resources[PLAN_KEY]) if resources.get(PLAN_KEY) else StoredPlan()
        if plan.alternative is not None:
            yield ("select", *LATER_SELECTS)[plan.alternative]
        for number, picks in dict.fromkeys((each.source, each.picks) for each in plan.chosen):
            if max(picks, default=0) > 0:
                yield f"alternative {max(picks) + 1} of chunk {number + 1}"
        yield from (f"{name}={excerpt(value, 200)}" for name, value in plan.same)


def _asked(request: Request) -> Iterator[str]:
    for key, each in zip(("select", *LATER_SELECTS), request.each_alternative()):
        if each.select:
            yield f"{key}={each.select}"
    yield from (f"node_filter={text}" for text in request.own_filters)


def _outcome(resources: Mapping[str, str]) -> str:
    text = f"select={excerpt(resources.get('select', ''), _LONGEST_PART)}"
    if StoredPlan.is_grouped(resources.get(PLAN_KEY)):
        return f"{text} with place={excerpt(resources.get('place', ''))}"
    choices = ", ".join(chosen(resources))
    return f"{text} ({choices})" if choices else text
