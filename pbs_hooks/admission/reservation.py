"""What differs for a reservation: how it is read, and where it keeps its request.

PBS makes a reservation's job-wide resources the limits of its queue, and would refuse a job whose own differ.
So everything goes into the select, and the request into a resource that no job asks for.
"""

from typing import Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.job.decide import keep
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.names import ALTERNATIVE_KEYS, PLAN_KEY, REQUEST_KEY, RESERVED_KEY, WAIT_KEY
from pbs_hooks.qsub.old_style import chunk_resources, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import recover
from pbs_hooks.state.site import Site
from placement.capacity.cluster import UNROUTED
from placement.request.select import FILTER_KEYS, format_select
from placement.request.terms import TAG_KEY, is_term, tags_in

from .reading import Changes, JobRequest, read_request, refuse_ours
from .steps import Admission, admit, written

_OF_THE_JOB_ALONE = (REQUEST_KEY, PLAN_KEY, WAIT_KEY, *ALTERNATIVE_KEYS)


def admit_reservation(submission: Submission, converted: Optional[Job], site: Site, now: int) -> Admission:
    """Rewrite a new reservation's request for the scheduler.

    For `-W qmove=`, pbs_rsub has copied each resource of the `converted` job that it was not given itself.
    """
    if converted is None or not converted.is_ours:
        return _as_reserved(admit(_read(submission, site), site, now), site)
    copied = [key for key in submission.resources if key in _OF_THE_JOB_ALONE or is_term(key)]
    if submission.resources.get("select") != converted.resources["select"]:
        own = {key: text for key, text in submission.resources.items() if key not in copied}
        asked = _read(attr.evolve(submission, resources=own), site)
        return _as_reserved(admit(asked.after(dict.fromkeys(copied)), site, now), site)
    copied += [key for key in FILTER_KEYS if key in submission.resources]
    return _as_reserved(_admit_as_bound(converted, dict.fromkeys(copied), site, now), site)


def _admit_as_bound(converted: Job, changes: Changes, site: Site, now: int) -> Admission:
    """The job keeps its select in the reservation, so that must have the same vnodes."""
    record = Record.of(converted, site.cluster, site.config.aliases)
    select = record.request.select or format_select(spec.chunk for spec in record.specs)
    request = attr.evolve(record.request, select=select, alternatives=())
    desired = keep(record, site, now)
    desired = attr.evolve(desired, option=attr.evolve(desired.option, request=request, number=0))
    job = Job.new(converted.owner, UNROUTED, {"select": select})
    reserved = Record(job, site.cluster.any_queue, request, record.specs, window=(now, None))
    return written(changes, reserved, desired, site, now)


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
    # PBS gives it the defaults of the server, and of no queue.
    asked = read_request(recovered, Job.new(submission.user, UNROUTED), site.cluster, site.config.aliases)
    # With no start it is confirmed as soon as possible.
    return attr.evolve(asked.after(changes), window=submission.window or (0, None))


def _as_reserved(admission: Admission, site: Site) -> Admission:
    """With its request and its plan in `nf_reserved`."""
    if admission.desired is None:
        return admission
    select = str(admission.changes["select"])
    if tags_in(select) and not site.cluster.checks(TAG_KEY):
        # No hook can refuse the vnodes of a reservation.
        raise Error(f"the scheduler would ignore the filter. Ask the admin to put {TAG_KEY} on its resources: line.")
    plan = admission.changes.get(PLAN_KEY)
    stored = StoredRequest(
        admission.desired.option.request,
        plan=str(plan) if plan else None,
        rewritten=select if len(admission.desired.chunks) > 1 else None,
    )
    changes = {**admission.changes, RESERVED_KEY: stored.encode(), REQUEST_KEY: None, PLAN_KEY: None}
    return attr.evolve(admission, changes=changes)
