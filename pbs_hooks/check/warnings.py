"""What a "Yes" must not leave unsaid."""

import contextlib
import itertools
from typing import Iterable, Iterator, List, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, did_you_mean, excerpt
from nodefilter.values import ResourceType
from pbs_hooks.qsub.options import QsubRequest
from pbs_hooks.qsub.quoting import as_option
from placement.capacity.cluster import Cluster
from placement.capacity.first_fit import FirstFit
from placement.capacity.fit import Budget, GaveUp
from placement.explain.hints import as_a_filter
from placement.explain.typos import own_literals, unknown_values
from placement.planner.chunks import PlannedChunk
from placement.planner.context import Context
from placement.planner.defaults import need_of
from placement.planner.in_order import goes_by_buckets
from placement.request.request import Request
from placement.request.select import FILTER_KEYS, Chunk, format_select, has_filter
from placement.vnodes.bitset import count

# The server waits for a dry run too.
_BUDGET = 30_000
_MOST_ORDERS = 24
_MOST_UNKNOWN = 4


def unknown_in(request: Request, cluster: Cluster) -> List[str]:
    """Give a note for each value in the owner's filters that no vnode has, such as a retired host."""
    found = unknown_values(own_literals(request, cluster), cluster.inventory)
    return [f"Note: {each}" for each in itertools.islice(found, _MOST_UNKNOWN)]


def about_dropped(resources: Iterable[Tuple[str, str]]) -> Iterator[str]:
    """Warn of each job-wide number that PBS would drop."""
    for name, text in resources:
        yield f"Warning: PBS would drop {excerpt(f'{name}={text}')} without a word, as that is no number of its kind."


def about_unsent(request: QsubRequest) -> Iterator[str]:
    """Warn of a script's filter that is lost, as the command line or an earlier #PBS line has the same resource."""
    for name, text in request.unsent:
        lost, kept = (excerpt(f"{name}={each}", 200) for each in (text, request.resources[name]))
        if name in FILTER_KEYS:
            yield f"Warning: qsub sends only one {name}, so {kept} replaces the script's {lost}. Join them with 'and'."
        elif has_filter(text):
            yield f"Warning: qsub sends only one {name}, so {kept} replaces the script's {lost}, with its filter."


def refuse_unmet_values(chunks: Sequence[Chunk], cluster: Cluster) -> None:
    """Raise `Error` for a chunk's value that the scheduler would not compare with the vnodes as its owner expects."""
    inventory = cluster.inventory
    for field in dict.fromkeys(field for chunk in chunks for field in chunk.fields):
        written = field.text.partition("=")[0].strip()
        spelling = cluster.spelling(field.key) if field.key in inventory.schema.types else field.key
        if written != spelling:
            raise Error(f"the job would never start, as the scheduler knows '{written}' only as '{spelling}'.")
        resource = inventory.schema.find(field.key)
        if resource is None or field.key not in inventory.table.columns:
            continue
        is_text = resource.type in (ResourceType.STRING, ResourceType.ARRAY)
        if is_text and not cluster.checks(field.key) and field.key not in ("aoe", "eoe"):
            values = inventory.index(resource).buckets
            if not any(each in values for each in [field.value, *field.value.split(",")]):
                advice = as_a_filter(field.key, field.value) or did_you_mean(field.value, itertools.islice(values, 200))
                raise Error(
                    f"no vnode has {field.key} '{excerpt(field.value)}'. The scheduler does not check {field.key}, so "
                    f"the job would start anywhere. {advice}"
                )


def about_first_fit(request: Request, planned_chunks: Sequence[PlannedChunk], context: Context) -> Iterator[str]:
    """Warn if the job fits, but the scheduler may not find out how."""
    arrangement = context.place.arrangement
    if arrangement == "pack" or (len(planned_chunks) == 1 and arrangement != "vscatter"):
        return
    trial = _Trial(planned_chunks, context)
    with contextlib.suppress(GaveUp):
        if trial.fits(trial.as_written, arrangement):
            return
        order = trial.order_that_fits(arrangement)
        if order is None and trial.fits(trial.as_written, arrangement, may_share_hosts=True):
            yield (
                "Warning: with place=excl the scheduler gives a host to only one chunk specification, and there are "
                "too few hosts for that. The job would wait for ever. Join chunks that are to share a host."
            )
            return
        other = None if order or arrangement != "vscatter" else trial.arrangement_that_fits()
        if other:
            yield (
                "Warning: a chunk needs several vnodes of a host, and with place=vscatter the scheduler may give it "
                "only one. The job would then wait for ever."
            )
            order = trial.order_that_fits(other)
        else:
            yield (
                "Warning: the scheduler fills chunks in their order and never goes back. An early one would take "
                "vnodes that a later one needs, and the job may wait for ever."
            )
        if order is None:
            yield "Keep the other chunks off the scarce vnodes with a filter."
            return
        options = [] if order == trial.as_written else [_reordered(request, order)]
        if other:
            words = [other, context.place.sharing, *(f"group={name}" for name in context.place.groups)]
            options.append(f"-l place={':'.join(filter(None, words))}")
        yield "This works:"
        yield "    " + " ".join(options)


def _reordered(request: Request, order: Sequence[int]) -> str:
    written = request.chunks()
    return as_option("select", format_select(written[number] for number in order))


class _Trial:
    """An order has the numbers of the request's chunk specifications."""

    def __init__(self, planned_chunks: Sequence[PlannedChunk], context: Context) -> None:
        self._context = context
        self._budget = Budget(_BUDGET)
        self._by_buckets = goes_by_buckets(planned_chunks, context)
        self._needs = [(planned.source, need_of(planned, context)) for planned in planned_chunks]
        self.as_written = tuple(dict.fromkeys(source for source, _ in self._needs))

    def fits(self, order: Sequence[int], arrangement: str, may_share_hosts: bool = False) -> bool:
        positions = {source: position for position, source in enumerate(order)}
        needs = [need for _, need in sorted(self._needs, key=lambda pair: positions[pair[0]])]
        place = attr.evolve(self._context.place, arrangement=arrangement)
        by_buckets = self._by_buckets and not may_share_hosts
        return FirstFit(self._context.cluster.inventory, place, self._budget, by_buckets=by_buckets).fits(needs)

    def order_that_fits(self, arrangement: str) -> Optional[Sequence[int]]:
        vnodes = {source: count(need.eligible) for source, need in self._needs}
        scarcest_first = sorted(self.as_written, key=vnodes.__getitem__)
        orders = [self.as_written, *itertools.islice(itertools.permutations(scarcest_first), _MOST_ORDERS)]
        return next((order for order in orders if self.fits(order, arrangement)), None)

    def arrangement_that_fits(self) -> Optional[str]:
        return next((each for each in ("scatter", "free") if self.order_that_fits(each)), None)
