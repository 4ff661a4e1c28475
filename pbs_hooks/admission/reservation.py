"""Admitting a reservation with a filter."""

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, RESERVED_KEY
from pbs_hooks.qsub.old_style import chunk_resources, single_chunk
from pbs_hooks.qsub.options import Submission
from pbs_hooks.qsub.quoting import recover
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.marks.sets import Sets
from placement.request.select import FILTER_KEYS, TAG_KEY, format_select

from .admit import Admission, Changes, admit_meant, refuse_ours


def admit_reservation(
    submission: Submission, cluster: Cluster, load: Load, sets: Sets, config: Config, now: int
) -> Admission:
    """PBS makes a reservation's job-wide resources the limits of its queue, and would refuse a job whose own differ.

    So everything goes into the select, and the request into a resource that no job asks for.
    """
    refuse_ours(submission.resources)
    recovered = recover(submission, cluster)
    changes: Changes = {key: None for key in FILTER_KEYS if key in submission.resources}
    if not recovered.resources.keys() & {"select", "nodes"}:
        changes.update(dict.fromkeys(chunk_resources(recovered.resources, cluster.inventory)))
        select = format_select([single_chunk(recovered.resources, cluster.inventory)])
        recovered = attr.evolve(recovered, resources={**recovered.resources, "select": select})
    admission = admit_meant(recovered, attr.evolve(submission, resources={}), cluster, load, sets, config, now)
    if admission.plan.never:
        raise Error(admission.plan.never.replace("the job can never run", "the reservation would be denied"))
    if any(chunk.get(TAG_KEY) for chunk in admission.chunks) and not cluster.checks(TAG_KEY):
        # No hook sees the vnodes of a reservation before it has them.
        raise Error(f"the scheduler would ignore the filter. Ask the admin to put {TAG_KEY} on its resources: line.")
    changes.update(admission.changes)
    record, binding = StoredRequest.decode(str(changes.pop(REQUEST_KEY))), changes.pop(PLAN_KEY, None)
    changes[RESERVED_KEY] = StoredRequest(record.request, binding=str(binding) if binding else None).encode()
    return attr.evolve(admission, changes=changes)
