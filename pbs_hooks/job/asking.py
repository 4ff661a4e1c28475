"""A job that waits for machines asks for them in plain resources, since an autoscaler cannot read a tag."""

from typing import Optional, Sequence, Tuple

from pbs_hooks.state.site import Site
from placement.planner.chunks import is_plain
from placement.planner.new_machines import Binding, plain_bindings
from placement.planner.plan import Plan

from .alternatives import Option
from .desired import Desired, is_denied
from .record import Record

# For so many intervals a job asks for one of its alternatives. A machine has to be able to boot meanwhile.
INTERVALS_OF_A_TURN = 60


def asking_for_machines(
    record: Record, options: Sequence[Option], found: Plan, site: Site, now: int
) -> Optional[Desired]:
    """Write the job so that an autoscaler can read it. Gives None if plain resources cannot say it.

    `found` is its plan on the vnodes that there are.
    """
    way = _way_to_ask(record, options, site, now)
    if way is None:
        return None
    option, binding = way
    asked = Plan(binding, found.never, alternative=option.number)
    desired = Desired(option, asked, "it asks for machines of that kind", is_asking=True)
    return None if not record.is_new and is_denied(desired, record) else desired


def _way_to_ask(record: Record, options: Sequence[Option], site: Site, now: int) -> Optional[Tuple[Option, Binding]]:
    """The binding whose turn it is, or the first while the job holds out."""
    if record.is_reservation or record.is_fixed or is_plain(record.request, site.cluster):
        return None
    ways = [
        (option, binding)
        for option in options
        for binding in plain_bindings(option.specs, option.request.filters, option.context)
        if not any(option.faults(Plan(binding))) or not option.request.alternatives
    ]
    if not ways:
        return None
    turns = [_name(option.number, binding) for option, binding in ways]
    present = _name(record.alternative, record.present)
    if record.holds_out(now) or not record.plan.is_asking or present not in turns:
        return ways[0]
    began = max(record.plan.since, record.job.eligible_since or 0)
    is_over = record.job.is_eligible and now - began >= INTERVALS_OF_A_TURN * site.config.period
    return ways[(turns.index(present) + is_over) % len(ways)]


def _name(alternative: int, binding: Binding) -> object:
    """It leaves out the layout, which changes once the first machine has shown its size."""
    return alternative, {(each.source, each.filter.picks, each.filter.bound) for each in binding}
