"""The inventory together with what the scheduler makes of it."""

import functools
import itertools
import re
from typing import AbstractSet, Dict, Iterator, List, Mapping, Optional, Set, Tuple

import attr

from nodefilter import Error, parse
from nodefilter import conditions as c
from nodefilter.memo import Memo
from nodefilter.resolver import resolve
from nodefilter.values import ResourceType, Value, read_number
from placement.request.chunk_filter import ONE_OF, ChunkFilter, Pairs
from placement.request.same import resource_name
from placement.request.select import Chunk
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.inventory import Inventory

from .fit import Need
from .queues import Queue

# Asking for one of these provisions a node, and a filter only selects.
_PROVISIONING = ("aoe", "eoe")
# Keys that PBS reads itself, and never compares with a vnode.
LAYOUT_RESOURCES = ("mpiprocs", "ompthreads", "nchunk")
# Stands for any queue that we know nothing of. No queue can have this name.
UNROUTED = "?"
# Stands in for a queue while a reservation is placed.
RESERVING = "!"
# In `scheduled`: in place of all names, and before each name on a scheduler's resource_unset_infinite line.
EVERY_RESOURCE = "*"
UNSET_INFINITE = "~"
_MANY_FILTERS = 4096
_SAFE_IN_SELECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.\[\]-]*")


@attr.frozen
class PlainResources:
    """Ordinary `resource=value` pairs to be `added` to a chunk for its filter, and whether they `say_all` of it."""

    added: Dict[str, str]
    say_all: bool


class Cluster:
    """`scheduled` has the resources that every scheduler compares with vnodes. None means all.

    `queues` has each queue, with the default one also under "". `hidden` has the resources that users may
    not see.
    """

    def __init__(
        self,
        inventory: Inventory,
        scheduled: Optional[AbstractSet[str]] = None,
        queues: Optional[Mapping[str, Queue]] = None,
        hidden: AbstractSet[str] = frozenset(),
    ) -> None:
        self.inventory = inventory
        self.scheduled = scheduled
        self.queues = dict(queues or {})
        self.hidden = hidden
        cores = (read_number(queue.default_chunk.get("ncpus", "1")) or 0 for queue in self.queues.values())
        # Routing and other hooks can still move a job, so a refusal must hold in the most generous of queues.
        self.any_queue = Queue(inventory.all, {"ncpus": str(min(cores, default=1))})
        self.condition = Memo(self._condition, ChunkFilter.length)
        self._resolved = Memo(self._resolve, lambda key: len(key[0]))
        self.matched = functools.lru_cache(maxsize=32)(self._matched)
        self.reads_alike = functools.lru_cache(maxsize=None)(self._scheduler_reads_alike)

    def remember_matches(self) -> None:
        """For the period, which asks about every job again and again. The server itself cannot spare the memory."""
        self.matched = functools.lru_cache(maxsize=_MANY_FILTERS)(self._matched)

    def is_like(self, other: "Cluster") -> bool:
        if self.inventory is not other.inventory:
            return False
        return (self.scheduled, self.queues, self.hidden) == (other.scheduled, other.queues, other.hidden)

    def type_of(self, name: str) -> Optional[ResourceType]:
        """Of a resource that a user may put in a chunk."""
        return ResourceType.LONG if name in LAYOUT_RESOURCES else self.inventory.schema.types.get(name)

    def queue(self, name: str) -> Queue:
        return self.queues.get(name.partition("@")[0]) or self.queues.get(UNROUTED, self.any_queue)

    def alternatives(self, text: str, aliases: Pairs) -> Tuple[c.Alternative, ...]:
        return self._resolved((text, aliases))

    def _resolve(self, key: Tuple[str, Pairs]) -> Tuple[c.Alternative, ...]:
        return resolve(parse(key[0]), self.inventory.schema, dict(key[1]))

    def resolved(self, chunk_filter: ChunkFilter) -> Tuple[Tuple[c.Alternative, ...], ...]:
        """The alternatives of each filter."""
        return tuple(self.alternatives(text, chunk_filter.aliases) for text in chunk_filter.filters)

    def _condition(self, chunk_filter: ChunkFilter) -> c.Condition:
        return chunk_filter.condition(self.resolved(chunk_filter), self.inventory.schema)

    def _matched(self, chunk_filter: ChunkFilter) -> VnodeSet:
        return self.inventory.mask(self.condition(chunk_filter))

    def own_tests(self, chunk_filter: ChunkFilter) -> List[c.Condition]:
        """What is ANDed in the filter, without what only the site has imposed."""
        if chunk_filter.imposed:
            picks = zip(chunk_filter.filters, chunk_filter.picks)
            own_picks = tuple(pick for text, pick in picks if text not in chunk_filter.imposed)
            chunk_filter = attr.evolve(chunk_filter, filters=chunk_filter.own, picks=own_picks, imposed=())
        return list(c.conjuncts(self.condition(chunk_filter)))

    def own_resources(self, chunk_filter: ChunkFilter) -> Set[str]:
        """The names of those that the owner's filters, or a binding, compare."""
        return {name for test in self.own_tests(chunk_filter) for name in c.resource_names(test)}

    def sames(self, chunk_filter: ChunkFilter) -> List[c.Same]:
        """Each `pbs.same` of the chosen alternatives."""
        picks = itertools.chain(chunk_filter.picks, itertools.repeat(0))
        return [same for each, pick in zip(self.resolved(chunk_filter), picks) for same in each[max(0, pick)].same]

    def bound_values(self, chunk_filter: ChunkFilter) -> Iterator[Tuple[c.Same, str]]:
        """Those of them that are bound, each with its value."""
        for same in self.sames(chunk_filter):
            key = (ONE_OF if same.rule is c.Rule.ATMOST else "") + resource_name(same.resource)
            texts = [text for name, text in chunk_filter.bound if name == key]
            yield from ((same, text) for text in (texts if same.rule is c.Rule.ATMOST else texts[-1:]))

    def is_plain_value(self, resource: c.Resource, text: str) -> bool:
        """Whether `resource=text` in a chunk says just that."""
        return self._plain_pair(c.Equals(resource, (resource.read(text),))) is not None

    def spelling(self, name: str) -> str:
        """The server takes a resource's name in any case. The scheduler then never starts the job."""
        return self.inventory.table.definitions[name].spelling or name

    def forbids(self, name: str) -> bool:
        """Whether users may not put the resource in a select."""
        definition = self.inventory.table.definitions.get(name)
        return definition.restricted if definition else name in self.hidden

    def checks(self, name: str) -> bool:
        """Whether asking for the resource keeps a chunk off every vnode without that value."""
        return self._compares(name) and not self._is_unset_infinite(name)

    def _compares(self, name: str) -> bool:
        if name in _PROVISIONING:
            return False
        return self.scheduled is None or name in self.scheduled or EVERY_RESOURCE in self.scheduled

    def _is_unset_infinite(self, name: str) -> bool:
        return self.scheduled is not None and UNSET_INFINITE + name in self.scheduled

    def meeting(self, resource: c.Resource, value: Value) -> c.Condition:
        """What `resource=value` in a chunk asks of a vnode. A chunk may take a number from all vnodes of its host."""
        test: c.Condition = c.Equals(resource, (value,))
        if resource.type.numeric:
            test = c.Ordered(attr.evolve(resource, whole_host=True), ">=", value)
        return c.AnyOf((test, c.Not(c.IsSet(resource)))) if self._is_unset_infinite(resource.name) else test

    def _can_run_out(self, resource: c.Resource) -> bool:
        """Under resource_unset_infinite, it cannot while any vnode lacks it."""
        if not self.inventory.table.definitions[resource.name].consumable:
            return False
        return not self._is_unset_infinite(resource.name) or not self.inventory.mask(c.Not(c.IsSet(resource)))

    def need(self, chunk: Chunk, queue: Queue) -> Need:
        """What a chunk takes. A resource is left out when we are not sure that the scheduler insists on it."""
        eligible = queue.vnodes
        amounts = []
        for resource, value in self.asked(queue.filled(chunk)):
            if isinstance(value, (str, bool, tuple)):
                eligible &= self.inventory.mask(self.meeting(resource, value))
            elif value > 0 and self._can_run_out(resource):
                amounts.append((resource, value))
            elif value > 0:
                eligible &= self.inventory.mask(self.meeting(resource, value))
        return Need(chunk.count, eligible, tuple(sorted(amounts, key=lambda amount: amount[0].name)))

    def asked(self, chunk: Chunk) -> Iterator[Tuple[c.Resource, Value]]:
        """What the scheduler is sure to insist on."""
        for name, text in {field.key: field.value for field in chunk.fields}.items():
            resource_type = self.inventory.schema.types.get(name)
            if resource_type is None or name in LAYOUT_RESOURCES:
                continue
            resource = c.Resource(name, resource_type)
            try:
                value = resource.read(text)
            except Error as error:
                raise Error(f"{name}: {error}.") from None
            is_text = resource_type in (ResourceType.STRING, ResourceType.ARRAY)
            is_compared_whole = not is_text or (set(text).isdisjoint("\"', ") and self.reads_alike(resource))
            if self._compares(name) and text and is_compared_whole:
                yield resource, text if resource_type is ResourceType.ARRAY else value

    def allowed_by(self, chunk: Chunk) -> VnodeSet:
        """The vnodes that have the strings and booleans which the chunk asks for."""
        tests = (self.meeting(resource, value) for resource, value in self.asked(chunk) if not resource.type.numeric)
        return self.inventory.mask(c.All(tuple(tests)))

    def plain_resources(self, chunk: Chunk, chunk_filter: ChunkFilter) -> PlainResources:
        """What the site imposes is never said in plain resources, as nobody could tell later that they are ours."""
        added: Dict[str, str] = {}
        say_all = True
        own = self.own_tests(chunk_filter)
        for condition in c.conjuncts(self.condition(chunk_filter)):
            pair = self._plain_pair(condition) if not chunk_filter.imposed or condition in own else None
            if pair is None:
                say_all = False
                continue
            name, text = pair
            if chunk.get(name) is None:
                added.setdefault(name, text)
            if added.get(name, chunk.get(name)) != text:
                say_all = False
        return PlainResources(added, say_all)

    def _plain_pair(self, condition: c.Condition) -> Optional[Tuple[str, str]]:
        test = condition.operand if isinstance(condition, c.Not) else condition
        if not isinstance(test, c.Equals) or len(test.choices) > 1 or not isinstance(test.subject, c.Resource):
            return None
        resource = test.subject
        value = test.choices[0]
        negated = test is not condition
        if not self.checks(resource.name) or self.forbids(resource.name):
            return None
        # When the scheduler sums up a host of several vnodes, it takes `@owner` for the value.
        if resource.name in self.inventory.table.indirect:
            return None
        if isinstance(value, bool):
            return resource.name, str(value != negated)
        if resource.naming:
            value = self._name_in_pbs(resource, value)
        if isinstance(value, str) and not negated and _SAFE_IN_SELECT.fullmatch(value) and self.reads_alike(resource):
            return resource.name, value
        return None

    def _name_in_pbs(self, resource: c.Resource, name: Value) -> str:
        """The one name of a host or vnode that the scheduler can match. Empty if none or several go by `name`."""
        values = self.inventory.values(attr.evolve(resource, naming=None))
        own = {values[position] for position in self.inventory.index(resource).buckets.get(name, ())}
        return str(own.pop()) if len(own) == 1 else ""

    def _scheduler_reads_alike(self, resource: c.Resource) -> bool:
        """The scheduler splits even a plain string at commas, and keeps the quotes in an array."""
        odd = set("\"'" if resource.type is ResourceType.ARRAY else "\"', ")
        return all(map(odd.isdisjoint, self.inventory.table.columns.get(resource.name, ())))
