"""Whole alternatives: `select2` with `walltime2`, and so on. The job has one of them at a time as its own."""

from typing import AbstractSet, Hashable, Iterable, Iterator, Mapping, Optional, Sequence, Tuple

import attr

from pbs_hooks.server.times import read_duration
from placement.planner.chunks import ChunkSpec, binding_key, has_choices, read_specs
from placement.planner.context import Context
from placement.planner.plan import Plan, assess, plan
from placement.planner.spare import Spare, sparing
from placement.request.request import Request

from .acceptance import over_limits
from .job import walltime_of

# An alternative's number, with a binding on which it did not start.
Tried = AbstractSet[Tuple[int, Hashable]]


@attr.frozen
class Option:
    """`request` has the alternative as its select. If it is beyond a limit of the queue, that is the `fault`."""

    request: Request
    specs: Sequence[ChunkSpec]
    walltime: Optional[str]
    context: Context
    plan: Plan
    fault: Optional[str]

    @property
    def can_run(self) -> bool:
        return not self.fault and not self.plan.never


@attr.frozen
class Options:
    """`present` has the specs of the alternative that the job has, under its number, with what others have changed."""

    request: Request
    context: Context
    hold_out: bool
    present: Mapping[int, Sequence[ChunkSpec]] = attr.Factory(dict)
    tried: Tried = frozenset()
    spare: Spare = ()

    def __iter__(self) -> Iterator[Option]:
        return map(self._option, range(len(self.request.alternatives)))

    def _option(self, number: int) -> Option:
        request = self.request.switched_to(number)
        queue = self.context.queue
        walltime = self.request.walltime_for(number)
        resources = {"walltime": walltime} if walltime else {}
        context = attr.evolve(
            self.context,
            run=attr.evolve(self.context.run, walltime=walltime_of(resources, queue)),
            tried={key for each, key in self.tried if each == number},
        )
        specs = self.present.get(number) or self._specs(request)
        found = attr.evolve(self._plan(specs, context), alternative=number)
        # PBS checks no limit when root alters a job.
        chunks = [planned.chunk for planned in found.planned_chunks]
        return Option(
            request, specs, walltime, context, found, next(over_limits(resources, chunks, queue, context.cluster), None)
        )

    def _specs(self, request: Request) -> Sequence[ChunkSpec]:
        specs = read_specs(request.chunks(), request.chunk_filters(), self.context.cluster, self.context.queue)
        return sparing(specs, request.filters, self.spare, self.context)

    def _plan(self, specs: Sequence[ChunkSpec], context: Context) -> Plan:
        found = plan(specs, self.request.filters, context, self.hold_out)
        if found.never or has_choices(specs, context.cluster) or binding_key(found.planned_chunks) in context.tried:
            return found
        return assess(found.planned_chunks, specs, context) or found


def best_of(options: Iterable[Option], hold_out: bool) -> Optional[Option]:
    """The first that can start, or else the one that starts first. With `hold_out`, the first that could ever."""
    best = None
    for option in options:
        if not option.can_run:
            continue
        if hold_out or option.plan.startable:
            return option
        start = option.plan.start
        if best is None or (start is not None and (best.plan.start is None or start < best.plan.start)):
            best = option
    return best


def with_walltime_kept(request: Request, number: int, resources: Mapping[str, str]) -> Request:
    """Before a job leaves an alternative, as a default, a hook or qalter may have changed its walltime."""
    walltime = resources.get("walltime")
    if not walltime or read_duration(walltime) == read_duration(request.walltime_for(number) or ""):
        return request
    alternatives = list(request.alternatives)
    owner = number if alternatives[number].walltime else 0
    alternatives[owner] = attr.evolve(alternatives[owner], walltime=walltime)
    return attr.evolve(request, alternatives=tuple(alternatives))
