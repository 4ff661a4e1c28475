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
    """The ordinary `resource=value` pairs that can stand for a chunk's filter, such as model=bro for `model==bro`.

    `added` has the pairs to add to the chunk. `say_all` is true if the chunk then says all that the filter does.
    """

    added: Dict[str, str]
    say_all: bool


class Cluster:
    """The site's vnodes and queues, and which of their resources the scheduler compares.

    It says which vnodes a filter matches, and what a chunk needs of them. `condition(filter)` gives a chunk's filter as
    one condition, and `matched(filter)` the vnodes that meet it. Both remember their answers.

    `scheduled` has the resources that every scheduler compares with vnodes, where None means all. `queues` has each
    queue by name, and the default one also under "". `hidden` has the resources that users may not see.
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
        """Remember the matches of many more filters than usual.

        This is for the period, which asks about every job again and again. The server itself cannot spare the memory.
        """
        self.matched = functools.lru_cache(maxsize=_MANY_FILTERS)(self._matched)

    def is_like(self, other: "Cluster") -> bool:
        """Say whether the other cluster has the very same inventory object, and equal settings and queues."""
        if self.inventory is not other.inventory:
            return False
        return (self.scheduled, self.queues, self.hidden) == (other.scheduled, other.queues, other.hidden)

    def type_of(self, name: str) -> Optional[ResourceType]:
        """Return the type of a resource that a user may put in a chunk, or None for any other name."""
        return ResourceType.LONG if name in LAYOUT_RESOURCES else self.inventory.schema.types.get(name)

    def queue(self, name: str) -> Queue:
        """Return the queue of that name, ignoring any `@server`.

        An unknown name gives one that stands for any queue.
        """
        return self.queues.get(name.partition("@")[0]) or self.queues.get(UNROUTED, self.any_queue)

    def alternatives(self, text: str, aliases: Pairs) -> Tuple[c.Alternative, ...]:
        """Parse a filter, check it against the site's resources, and return the alternatives between its `else`s."""
        return self._resolved((text, aliases))

    def _resolve(self, key: Tuple[str, Pairs]) -> Tuple[c.Alternative, ...]:
        return resolve(parse(key[0]), self.inventory.schema, dict(key[1]))

    def resolved(self, chunk_filter: ChunkFilter) -> Tuple[Tuple[c.Alternative, ...], ...]:
        """Return the alternatives of each of a chunk's filters."""
        return tuple(self.alternatives(text, chunk_filter.aliases) for text in chunk_filter.filters)

    def _condition(self, chunk_filter: ChunkFilter) -> c.Condition:
        return chunk_filter.condition(self.resolved(chunk_filter), self.inventory.schema)

    def _matched(self, chunk_filter: ChunkFilter) -> VnodeSet:
        return self.inventory.mask(self.condition(chunk_filter))

    def own_tests(self, chunk_filter: ChunkFilter) -> List[c.Condition]:
        """Return the conditions that a chunk's filters join with `and`, without those that only the site imposes."""
        if chunk_filter.imposed:
            picks = zip(chunk_filter.filters, chunk_filter.picks)
            own_picks = tuple(pick for text, pick in picks if text not in chunk_filter.imposed)
            chunk_filter = attr.evolve(chunk_filter, filters=chunk_filter.own, picks=own_picks, imposed=())
        return list(c.conjuncts(self.condition(chunk_filter)))

    def own_resources(self, chunk_filter: ChunkFilter) -> Set[str]:
        """Return the names of the resources that the owner's filters, or the values chosen for them, compare."""
        return {name for test in self.own_tests(chunk_filter) for name in c.resource_names(test)}

    def sames(self, chunk_filter: ChunkFilter) -> List[c.Same]:
        """Return each `pbs.same` and its kin in the chosen alternatives. Where none is chosen yet, the first counts."""
        picks = itertools.chain(chunk_filter.picks, itertools.repeat(0))
        return [same for each, pick in zip(self.resolved(chunk_filter), picks) for same in each[max(0, pick)].same]

    def bound_values(self, chunk_filter: ChunkFilter) -> Iterator[Tuple[c.Same, str]]:
        """Give each of the `sames` for which a value has been chosen, with that value.

        A `pbs.atmost` may have several.
        """
        for same in self.sames(chunk_filter):
            key = (ONE_OF if same.rule is c.Rule.ATMOST else "") + resource_name(same.resource)
            texts = [text for name, text in chunk_filter.bound if name == key]
            yield from ((same, text) for text in (texts if same.rule is c.Rule.ATMOST else texts[-1:]))

    def is_plain_value(self, resource: c.Resource, text: str) -> bool:
        """Say whether `resource=text` in a chunk means to the scheduler just what `resource==text` does in a filter."""
        return self._plain_pair(c.Equals(resource, (resource.read(text),))) is not None

    def spelling(self, name: str) -> str:
        """Return a resource's name in the case in which the site has defined it.

        The server takes the name in any case, but with another one the scheduler never starts the job.
        """
        return self.inventory.table.definitions[name].spelling or name

    def forbids(self, name: str) -> bool:
        """Say whether users are forbidden to put the resource in a select."""
        definition = self.inventory.table.definitions.get(name)
        return definition.restricted if definition else name in self.hidden

    def checks(self, name: str) -> bool:
        """Say whether asking for the resource keeps a chunk off every vnode without that value."""
        return self._compares(name) and not self._is_unset_infinite(name)

    def _compares(self, name: str) -> bool:
        if name in _PROVISIONING:
            return False
        return self.scheduled is None or name in self.scheduled or EVERY_RESOURCE in self.scheduled

    def _is_unset_infinite(self, name: str) -> bool:
        return self.scheduled is not None and UNSET_INFINITE + name in self.scheduled

    def meeting(self, resource: c.Resource, value: Value) -> c.Condition:
        """Return the condition that `resource=value` in a chunk sets for a vnode.

        A number is compared with the whole host's, as a chunk may take it from all vnodes of its host.
        """
        test: c.Condition = c.Equals(resource, (value,))
        if resource.type.numeric:
            test = c.Ordered(attr.evolve(resource, whole_host=True), ">=", value)
        return c.AnyOf((test, c.Not(c.IsSet(resource)))) if self._is_unset_infinite(resource.name) else test

    def _can_run_out(self, resource: c.Resource) -> bool:
        """Say whether jobs can use a resource up.

        Under resource_unset_infinite they cannot while any vnode lacks it.
        """
        if not self.inventory.table.definitions[resource.name].consumable:
            return False
        return not self._is_unset_infinite(resource.name) or not self.inventory.mask(c.Not(c.IsSet(resource)))

    def need(self, chunk: Chunk, queue: Queue) -> Need:
        """Work out which vnodes a chunk can use in a queue, and how much it takes of each consumable resource.

        The queue's default_chunk counts. A resource is left out when we are not sure that the scheduler insists on it.
        """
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
        """Give each resource of the chunk that the scheduler is sure to insist on, with its value."""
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
        """Return the vnodes that have the strings and booleans which the chunk asks for."""
        tests = (self.meeting(resource, value) for resource, value in self.asked(chunk) if not resource.type.numeric)
        return self.inventory.mask(c.All(tuple(tests)))

    def plain_resources(self, chunk: Chunk, chunk_filter: ChunkFilter) -> PlainResources:
        """Translate as much of a chunk's filter as possible into ordinary `resource=value` pairs.

        What the site imposes is never translated, as nobody could tell later that we had added those pairs.
        """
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
        """Return the name by which the scheduler matches a host or vnode, or "" if none or several go by `name`."""
        values = self.inventory.values(attr.evolve(resource, naming=None))
        own = {values[position] for position in self.inventory.index(resource).buckets.get(name, ())}
        return str(own.pop()) if len(own) == 1 else ""

    def _scheduler_reads_alike(self, resource: c.Resource) -> bool:
        """Say whether the scheduler reads every vnode's value of the resource as we do.

        It splits even a plain string at commas, and keeps the quotes in an array.
        """
        odd = set("\"'" if resource.type is ResourceType.ARRAY else "\"', ")
        return all(map(odd.isdisjoint, self.inventory.table.columns.get(resource.name, ())))
