"""What differs for a reservation: how it is read, and where it keeps its request.

PBS makes a reservation's job-wide resources the limits of its queue, and would refuse a job whose own differ.
So everything goes into the select, and the request into a resource that no job asks for.
"""

from typing import Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.job.job import Job, JobChunks
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.names import ALTERNATIVE_KEYS, PLAN_KEY, REQUEST_KEY, RESERVED_KEY, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import recover
from pbs_hooks.state.site import Site
from placement.capacity.outlook import Run
from placement.request.select import FILTER_KEYS, format_select
from placement.request.terms import TAG_KEY, is_term

from .reading import Changes, JobRequest, read_request, refuse_ours
from .steps import Admission, admit, admit_as_bound

_OF_THE_JOB_ALONE = (REQUEST_KEY, PLAN_KEY, WAIT_KEY, *ALTERNATIVE_KEYS)


def admit_reservation(submission: Submission, converted: Optional[Job], site: Site, now: int) -> Admission:
    """For `-W qmove=`, pbs_rsub has copied each resource of the `converted` job that it was not given itself."""
    if converted is None or not converted.is_ours:
        return admit(_read(submission, site), site, now)
    copied = [key for key in submission.resources if key in _OF_THE_JOB_ALONE or is_term(key)]
    if submission.resources.get("select") != converted.resources["select"]:
        own = {key: text for key, text in submission.resources.items() if key not in copied}
        return admit(_read(attr.evolve(submission, resources=own), site).after(dict.fromkeys(copied)), site, now)
    copied += [key for key in FILTER_KEYS if key in submission.resources]
    chunks = converted.chunks(site.cluster, site.config.aliases)
    return admit_as_bound(_read_converted(chunks, site).after(dict.fromkeys(copied)), chunks, site, now)


def _read_converted(chunks: JobChunks, site: Site) -> JobRequest:
    select = chunks.request.select or format_select(spec.chunk for spec in chunks.specs)
    request = attr.evolve(chunks.request, select=select, alternatives=())
    return JobRequest(request, request.chunks(), site.cluster.any_queue, place="", holds_out=False, changes={})


def _read(submission: Submission, site: Site) -> JobRequest:
    inventory = site.cluster.inventory
    refuse_ours(submission.resources)
    if any(map(submission.resources.get, ALTERNATIVE_KEYS)):
        raise Error(
            "a reservation takes no select2=, as it cannot be changed. Try each alternative with a pbs_rsub of its own."
        )
    recovered = recover(submission, site.cluster)
    changes: Changes = {key: None for key in FILTER_KEYS if key in submission.resources}
    if recovered.resources.keys().isdisjoint(["select", "nodes"]):
        changes.update(dict.fromkeys(chunk_resources(recovered.resources, inventory)))
        select = format_select([single_chunk(recovered.resources, inventory)])
        recovered = attr.evolve(recovered, resources={**recovered.resources, "select": select})
    job = read_request(recovered, submission.queue, site.cluster, site.config.aliases).after(changes)
    start, seconds = submission.window or (0, None)
    # With no start it is confirmed as soon as possible.
    return attr.evolve(job, run=Run(submission.user, walltime=seconds or job.run.walltime, reserved_from=start))


def reservation_changes(admission: Admission, site: Site) -> Changes:
    compiled = admission.compiled
    if compiled is None:
        return admission.changes
    never = compiled.planned.plan.never
    if never:
        raise Error(never.replace("the job can never run", "the reservation would be denied"))
    has_tag = any(chunk.get(TAG_KEY) for chunk in compiled.chunks)
    if has_tag and not site.cluster.checks(TAG_KEY):
        # No hook sees the vnodes of a reservation before it has them.
        raise Error(f"the scheduler would ignore the filter. Ask the admin to put {TAG_KEY} on its resources: line.")
    changes = dict(admission.changes)
    plan = changes.get(PLAN_KEY)
    stored = StoredRequest(
        compiled.planned.parsed.job.request,
        plan=str(plan) if plan else None,
        rewritten=format_select(compiled.chunks) if len(compiled.chunks) > 1 else None,
    )
    changes[RESERVED_KEY] = stored.encode()
    changes[REQUEST_KEY] = None
    changes[PLAN_KEY] = None
    return changes
