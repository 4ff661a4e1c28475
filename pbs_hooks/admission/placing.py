"""Adding our `group=` to a job's `place`.

For a new job the last of the queuejob hooks does that. So the site's own see `place` as its owner gave it, and may
still change it or the queue.
"""

from typing import Optional

import attr

from pbs_hooks.job.stored import Grouping, StoredPlan
from pbs_hooks.names import PLAN_KEY
from placement.capacity.queues import Queue

from .reading import Changes


def place_changes(stored_plan: Optional[str], own_place: str, queue: Queue) -> Changes:
    """None are due unless the job's `nf_plan` leaves the choice to the scheduler."""
    plan = StoredPlan.decode(stored_plan) if stored_plan else StoredPlan()
    if plan.grouping is None:
        return {}
    grouping = Grouping.of(plan.grouping.group, own_place, queue)
    return {"place": grouping.place_with_group, PLAN_KEY: attr.evolve(plan, grouping=grouping).encode()}
