"""The options of a job: its `select` with its `walltime`, `select2` with `walltime2`, and so on.

Most jobs have one. Any other has one of them at a time as its own.
"""

from typing import Dict, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.server.times import read_duration
from pbs_hooks.state.site import Site
from placement.capacity.outlook import Run
from placement.capacity.queues import Queue
from placement.planner.chunks import ChunkSpec, check_cost, is_plain, read_specs
from placement.planner.context import Context
from placement.planner.plan import Plan
from placement.planner.rules import check_rules
from placement.planner.spare import sparing
from placement.request.request import Request
from placement.request.select import LATER_SELECTS, Chunk, parse_select

from .acceptance import likely_destination, over_limits
from .job import walltime_of
from .record import Record


@attr.frozen
class Option:
    """One way in which a job may run: with its `select`, or with one of `select2` and the later ones.

    `request` has that as its select, and its `specs` keep off spare vnodes. Only a job with alternatives has a
    `walltime` here.
    """

    number: int
    request: Request
    specs: Tuple[ChunkSpec, ...]
    context: Context
    walltime: Optional[str] = None

    def faults(self, found: Plan) -> Iterator[str]:
        """Describe each limit of the queue that this alternative is beyond, with the chunks of that plan."""
        resources = {"walltime": self.walltime} if self.walltime else {}
        chunks = [planned.chunk for planned in found.planned_chunks]
        return over_limits(resources, chunks, self.context.queue, self.context.cluster)


def options_of(record: Record, site: Site, now: int) -> List[Option]:
    """Return an option for each of the job's whole alternatives. Raises `Error` for whatever is wrong with one."""
    if not record.request.alternatives:
        return [_option(record, 0, record.request, site, now)]
    request = record.request
    if not record.is_new:
        request = with_walltime_kept(request, record.alternative, record.job.resources)
    options = []
    for number in range(len(request.alternatives)):
        try:
            options.append(_option(record, number, request.switched_to(number), site, now))
        except Error as error:
            raise Error(f"{LATER_SELECTS[number - 1]}: {error}" if number else str(error)) from None
    return options


def _option(record: Record, number: int, request: Request, site: Site, now: int) -> Option:
    cluster = site.cluster
    walltime = request.walltime_for(number) if request.alternatives else None
    if number == record.alternative:
        specs = record.open_specs(cluster)
    else:
        rule = site.config.layout.oversubscription
        specs = read_specs(request.chunks(), request.chunk_filters(), cluster, record.queue, rule)
    if record.is_new:
        check_rules(specs, cluster)
        check_cost(specs, cluster)
    resources = {"walltime": walltime or ""} if request.alternatives else record.job.resources
    context = _context(record, resources, site, now)
    context = attr.evolve(context, tried={key for each, key in record.tried if each == number})
    return Option(number, request, _sparing(specs, record, context, site), context, walltime)


def _context(record: Record, resources: Mapping[str, str], site: Site, now: int) -> Context:
    start, seconds = record.window or (None, None)
    run = Run(record.job.owner, now, seconds or walltime_of(resources, record.queue), start, record.job.copies)
    context = Context.of(site.cluster, record.queue, record.own_place, site.load.for_job(record.job.id), run)
    if record.job.id and record.queue.queued_limits:
        context = attr.evolve(context, present=parse_select(record.job.schedselect or "1"))
    if not record.queue.routes:
        return context

    def route(chunks: Sequence[Chunk]) -> Optional[Queue]:
        given = {name: text for name, text in resources.items() if text}
        destination = likely_destination(given, chunks, record.job.owner, record.queue, site.cluster)
        return None if destination.routes else destination

    return attr.evolve(context, route=route)


def _sparing(specs: Tuple[ChunkSpec, ...], record: Record, context: Context, site: Site) -> Tuple[ChunkSpec, ...]:
    """As for the queue that the job will be routed to."""
    if not site.config.spare.filters or record.is_reservation:
        return specs
    job = record.job
    queue = likely_destination(job.resources, [spec.chunk for spec in specs], job.owner, record.queue, site.cluster)
    there = Context.of(site.cluster, queue, record.own_place, site.load, context.run)
    spare = site.config.keeping_off_spare(is_plain(record.request, site.cluster))
    return sparing(specs, record.request.filters, spare, there)


def with_walltime_kept(request: Request, number: int, resources: Mapping[str, str]) -> Request:
    """Return the request with the job's present walltime noted for the alternative that it has.

    Call it before the job leaves that alternative, as a default, a hook or qalter may have changed its walltime.
    """
    walltime = resources.get("walltime")
    if not walltime or read_duration(walltime) == read_duration(request.walltime_for(number) or ""):
        return request
    alternatives = list(request.alternatives)
    owner = number if alternatives[number].walltime else 0
    alternatives[owner] = attr.evolve(alternatives[owner], walltime=walltime)
    return attr.evolve(request, alternatives=tuple(alternatives))


def as_resources(request: Request) -> Dict[str, str]:
    """Return a request's whole alternatives under the names that qsub takes. A walltime that was not given is empty."""
    resources = {}
    for suffix, each in zip(("", "2", "3", "4"), request.alternatives):
        resources.update({f"select{suffix}": each.select, f"walltime{suffix}": each.walltime or ""})
    return resources
