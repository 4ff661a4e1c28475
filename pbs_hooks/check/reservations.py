"""Describing a reservation: its state, its times, its vnodes and the jobs that wait in it."""

import time
from typing import Iterator, List, Mapping, Tuple

from nodefilter.errors import Error, excerpt, plural
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.period.reservations import fault_of
from pbs_hooks.server.calendars import Work
from pbs_hooks.server.times import read_time
from pbs_hooks.state.site import Site
from placement.explain.start import roughly
from placement.request.exec_vnode import parse_exec_vnode
from placement.vnodes.bitset import count
from placement.vnodes.folding import abridged

_STATES = {
    "RESV_UNCONFIRMED": "is not confirmed yet. The scheduler confirms or denies it in its next cycle.",
    "RESV_CONFIRMED": "is confirmed.",
    "RESV_RUNNING": "has begun.",
    "RESV_DEGRADED": "is degraded: some of its vnodes are out of use, and the scheduler looks for others.",
    "RESV_IN_CONFLICT": "is in conflict: a maintenance reservation has some of its vnodes.",
}


def about_reservation(
    reservation: Job, attributes: Mapping[str, str], site: Site, work: Work
) -> Tuple[List[str], bool]:
    """Return lines that describe a reservation, and whether it holds only vnodes that its filters allow.

    `attributes` are those that `pbs_rstat -f` shows.
    """
    state = attributes.get("reserve_state", "")
    lines = [f"{reservation.id} {_STATES.get(state, f'is in state {excerpt(state)}.')}", *_times(attributes, work.now)]
    lines += _vnodes(reservation, site)
    lines += _jobs(attributes.get("queue", ""), work)
    if not reservation.is_ours:
        return lines, True
    try:
        fault = fault_of(Record.of(reservation, site.cluster, site.config.aliases), site.cluster)
    except Error as error:
        return [*lines, f"Its filters cannot be checked: {error}"], False
    if fault:
        lines.append(f"It holds nodes that its filter excludes: {fault} For other nodes, submit it again.")
    return lines, fault is None


def _times(attributes: Mapping[str, str], now: int) -> Iterator[str]:
    for verb, key in (("begins", "reserve_start"), ("ends", "reserve_end")):
        moment = read_time(attributes.get(key)) or 0
        if moment > now:
            yield f"It {verb} at {time.ctime(moment)}, in about {roughly(moment - now)}."


def _vnodes(reservation: Job, site: Site) -> Iterator[str]:
    inventory = site.cluster.inventory
    held = inventory.with_names(each.vnode for chunk in parse_exec_vnode(reservation.exec_vnode) for each in chunk)
    if held:
        yield f"It holds {plural(count(held), 'vnode')}: {abridged(inventory.named(held), 200)}"
    out_of_use = held & ~site.load.calendar.up
    if out_of_use:
        yield f"Down or offline: {abridged(inventory.named(out_of_use), 200)}"


def _jobs(queue: str, work: Work) -> Iterator[str]:
    jobs = [Job.from_status(name, each) for name, each in work.jobs.items() if each.get("queue") == queue]
    waiting = [job.id for job in jobs if job.alterable]
    if waiting:
        yield f"Waiting in its queue: {excerpt(' '.join(waiting), 200)}"
