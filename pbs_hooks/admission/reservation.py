"""What differs for a reservation: how it is read, and where it keeps its request.

PBS makes a reservation's job-wide resources the limits of its queue, and would refuse a job whose own differ.
So everything goes into the select, and the request into a resource that no job asks for.
"""

import attr

from nodefilter.errors import Error
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY
from pbs_hooks.qsub.old_style import chunk_resources, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import recover
from pbs_hooks.state.site import Site
from placement.request.select import FILTER_KEYS, format_select
from placement.request.terms import TAG_KEY

from .reading import Changes, JobRequest, read_request, refuse_ours
from .steps import Admission


def read_reservation(submission: Submission, site: Site) -> JobRequest:
    inventory = site.cluster.inventory
    refuse_ours(submission.resources)
    recovered = recover(submission, site.cluster)
    changes: Changes = {key: None for key in FILTER_KEYS if key in submission.resources}
    if recovered.resources.keys().isdisjoint(["select", "nodes"]):
        changes.update(dict.fromkeys(chunk_resources(recovered.resources, inventory)))
        select = format_select([single_chunk(recovered.resources, inventory)])
        recovered = attr.evolve(recovered, resources={**recovered.resources, "select": select})
    return read_request(recovered, submission.queue, site.cluster, site.config.aliases).after(changes)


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
    del changes[REQUEST_KEY]
    plan = changes.pop(PLAN_KEY, None)
    request = compiled.planned.parsed.job.request
    changes[RESERVED_KEY] = StoredRequest(request, plan=str(plan) if plan else None).encode()
    return changes
