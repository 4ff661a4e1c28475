"""The inventory together with what the scheduler makes of it."""

import functools
import re
from typing import AbstractSet, Dict, Optional, Tuple

from nodefilter import conditions as c
from nodefilter.errors import Error
from nodefilter.values import Kind, Number, Value

from .criteria import Criteria
from .fit import Need
from .inventory import Inventory
from .select import Chunk

# Asking for one of these provisions a node, and a filter only selects.
_PROVISIONING = ("aoe", "eoe")
# Keys that PBS reads itself, and never compares with a vnode.
LAYOUT_RESOURCES = ("mpiprocs", "ompthreads", "nchunk")
_SAFE_IN_SELECT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.\[\]-]*")


class Cluster:
    """`scheduled` has the resources that every scheduler checks, and None means all.

    `default_ncpus` is the least that any queue gives to a chunk that asks for no cores.
    `hidden` has the resources that users may not see.
    """

    def __init__(
        self,
        inventory: Inventory,
        scheduled: Optional[AbstractSet[str]] = None,
        default_ncpus: int = 1,
        hidden: AbstractSet[str] = frozenset(),
    ) -> None:
        self.inventory = inventory
        self.scheduled = scheduled
        self.default_ncpus = default_ncpus
        self.hidden = hidden
        self.condition = functools.lru_cache(maxsize=512)(self._condition)
        self._read_alike = functools.lru_cache(maxsize=None)(self._scheduler_reads_alike)

    def _condition(self, criteria: Criteria) -> c.Condition:
        return criteria.condition(self.inventory.schema)

    def matched(self, criteria: Criteria) -> int:
        return self.inventory.mask(self.condition(criteria))

    def forbids(self, name: str) -> bool:
        """Whether users may not put the resource in a select."""
        definition = self.inventory.table.definitions.get(name)
        return definition.restricted if definition else name in self.hidden

    def _checks(self, name: str) -> bool:
        return name not in _PROVISIONING and (self.scheduled is None or name in self.scheduled)

    def need(self, chunk: Chunk, matched: int) -> Need:
        """What a chunk takes. A resource is left out when we are not sure that the scheduler insists on it."""
        amounts = []
        for resource, value in self._asked(chunk).items():
            if isinstance(value, (str, bool)):
                matched &= self.inventory.mask(c.Equals(resource, (value,)))
            elif isinstance(value, (int, float)) and value > 0:
                if self.inventory.table.definitions[resource.name].consumable:
                    amounts.append((resource, value))
                else:
                    matched &= self._on_hosts_with(resource, value)
        return Need(chunk.count, matched, tuple(sorted(amounts, key=lambda amount: amount[0].name)))

    def _on_hosts_with(self, resource: c.Resource, amount: Number) -> int:
        return self.inventory.mask(c.Ordered(c.Resource(resource.name, resource.kind, whole_host=True), ">=", amount))

    def _asked(self, chunk: Chunk) -> Dict[c.Resource, Value]:
        asked: Dict[c.Resource, Value] = {}
        texts = {"ncpus": str(self.default_ncpus), **{field.key: field.value for field in chunk.fields}}
        for name, text in texts.items():
            kind = self.inventory.schema.kinds.get(name)
            if kind is None or name in LAYOUT_RESOURCES:
                continue
            resource = c.Resource(name, kind)
            try:
                value = resource.read(text)
            except Error as error:
                raise Error(f"{name}: {error}.") from None
            textual = kind in (Kind.STRING, Kind.ARRAY)
            if self._checks(name) and (not textual or (_SAFE_IN_SELECT.fullmatch(text) and self._read_alike(resource))):
                asked[resource] = text if kind is Kind.ARRAY else value
        return asked

    def plain_form(self, criteria: Criteria) -> Optional[Dict[str, str]]:
        """Ordinary `resource=value` pairs that mean exactly what the criteria do, if there are such."""
        pairs = [self._plain_pair(part) for part in dict.fromkeys(c.conjuncts(self.condition(criteria)))]
        values = dict(pair for pair in pairs if pair)
        return values if len(values) == len(pairs) else None

    def _plain_pair(self, condition: c.Condition) -> Optional[Tuple[str, str]]:
        test = condition.operand if isinstance(condition, c.Not) else condition
        if not isinstance(test, c.Equals) or len(test.choices) > 1 or not isinstance(test.subject, c.Resource):
            return None
        resource, value, negated = test.subject, test.choices[0], test is not condition
        if not self._checks(resource.name) or self.forbids(resource.name):
            return None
        if isinstance(value, bool):
            return resource.name, str(value != negated)
        if isinstance(value, str) and not negated and _SAFE_IN_SELECT.fullmatch(value) and self._read_alike(resource):
            return resource.name, value
        return None

    def _scheduler_reads_alike(self, resource: c.Resource) -> bool:
        """The scheduler splits even a plain string at commas, and keeps the quotes in an array."""
        odd = set("\"'" if resource.kind is Kind.ARRAY else "\"', ")
        return all(map(odd.isdisjoint, self.inventory.table.columns.get(resource.name, ())))
