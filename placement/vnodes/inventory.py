"""The cluster's vnodes, indexed so that matching costs by distinct value and not by vnode."""

import functools
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Sequence

import attr

from nodefilter import Error, Filter
from nodefilter import conditions as c
from nodefilter.errors import excerpt
from nodefilter.names import Names, short_name
from nodefilter.resolver import resolve
from nodefilter.schema import Schema
from nodefilter.values import ResourceType, Value, version_key

from .bitset import NO_VNODES, VnodeSet, count, first_vnodes, mask_of, positions_of, union
from .hosts import Hosts
from .index import Index, positions_by_value
from .table import ALIASES, Table, tabulate

# Every vnode has 1 of this. No resource of PBS's can have such a name.
ONE_PER_VNODE = "#"
_COMBINING = (c.Not, c.All, c.AnyOf)


@attr.frozen
class Vnodes:
    """A set of vnodes. It has a `len()`, and iterates over their names."""

    _names: Sequence[str] = attr.field(repr=False)
    _mask: VnodeSet = attr.field(repr=lambda mask: f"<{count(mask)} vnodes>")

    def __len__(self) -> int:
        return count(self._mask)

    def __iter__(self) -> Iterator[str]:
        return (self._names[position] for position in positions_of(self._mask))


class Inventory:
    """A cluster's vnodes and their resources, against which filters are matched.

    Build one with `from_mapping` and ask it with `match`. Its other members are internal.

    >>> from nodefilter import parse
    >>> inventory = Inventory.from_mapping({"n1": {"mem": "32gb"}, "n2": {"mem": "128gb"}})
    >>> list(inventory.match(parse("mem>=64gb")))
    ['n2']
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.size = len(table.names)
        self.all = first_vnodes(self.size)
        self.hosts = Hosts(table.host_ends)
        types = {name: definition.type for name, definition in table.definitions.items()}
        self._names = functools.lru_cache(maxsize=None)(self._read_names)
        self.with_attribute = functools.lru_cache(maxsize=None)(self._with_attribute)
        self.schema = Schema(types, lambda resource, text: text in self.index(resource).buckets, self._names)
        # Users choose the ratios and patterns, so what is remembered of them has a bound.
        self.index = functools.lru_cache(maxsize=64)(self._index)
        self.values = functools.lru_cache(maxsize=64)(self._values)
        self._leaf = functools.lru_cache(maxsize=512)(self._match_leaf)
        self._positions: Dict[str, int] = {}

    @classmethod
    def from_mapping(cls, vnodes: Mapping[str, Mapping[str, object]]) -> "Inventory":
        """Build an inventory from {vnode: {resource: value}}.

        The types of a site's own resources are inferred from their values.
        """
        return cls(tabulate(vnodes, {}))

    def match(self, node_filter: Filter) -> Vnodes:
        """Return the vnodes that any alternative of the filter allows.

        Raises `FilterError` for a wrong name or type.
        """
        return self.named(self.allowed(resolve(node_filter, self.schema)))

    def allowed(self, alternatives: Iterable[c.Alternative]) -> VnodeSet:
        """Return the vnodes on which the condition of any of the alternatives holds."""
        return union([self.mask(alternative.condition) for alternative in alternatives])

    def named(self, mask: VnodeSet) -> Vnodes:
        """Turn a bitset into `Vnodes`, which iterate over their names."""
        return Vnodes(self.table.names, mask)

    def position_of(self, name: str) -> Optional[int]:
        """Return a vnode's position, which is its bit in a set, or None if there is no vnode of that name."""
        if not self._positions:
            self._positions = {each: position for position, each in enumerate(self.table.names)}
        return self._positions.get(name)

    def with_names(self, names: Iterable[str]) -> VnodeSet:
        """Return the set of the named vnodes, leaving out any name that the inventory lacks."""
        positions = map(self.position_of, names)
        return mask_of((position for position in positions if position is not None), self.size)

    def mask(self, condition: c.Condition) -> VnodeSet:
        """Give the vnodes on which the condition holds."""
        if not isinstance(condition, _COMBINING):
            return self._leaf(condition)
        if isinstance(condition, c.Not):
            return self.all ^ self.mask(condition.operand)
        # Plain loops, as this is called for every node of every filter.
        if isinstance(condition, c.All):
            vnodes = self.all
            for operand in condition.operands:
                vnodes &= self.mask(operand)
            return vnodes
        vnodes = NO_VNODES
        for operand in condition.operands:
            vnodes |= self.mask(operand)
        return vnodes

    def cost(self, conditions: Iterable[c.Condition]) -> int:
        """Estimate how many steps matching takes beyond look-ups in an index. Patterns and ratios take such steps."""
        leaves = {leaf for condition in conditions for leaf in c.leaves(condition)}
        ratios = {leaf.subject for leaf in leaves if isinstance(leaf.subject, c.Ratio)}
        patterns = (leaf for leaf in leaves if isinstance(leaf, c.Matches))
        return 2 * self.size * len(ratios) + sum(min(self._scan_cost(leaf), _spell_cost(leaf)) for leaf in patterns)

    def _with_attribute(self, name: str, *values: str) -> VnodeSet:
        """The vnodes on which one of the table's attributes has any of the values."""
        column = self.table.attributes.get(name, {})
        return mask_of((position for value in values for position in column.get(value, ())), self.size)

    def _read_names(self, name: str) -> Names:
        """Collect the names of each host, or of each vnode. No further name may hide another's real one.

        A MoM, its own vnode and that vnode's host may all be named differently.
        """
        resource = c.Resource(name, ResourceType.STRING)
        values = list(map(str, self.values(resource)))
        own = dict.fromkeys(values)
        taken = {*own, *map(short_name, own)}
        others: Dict[str, List[str]] = {}
        for alias, (position, *_) in self.table.attributes.get(ALIASES, {}).items():
            value = values[position]
            text = str(resource.read(alias))
            short = short_name(text)
            is_part_of_a_host = "[" in value
            if text != value and not is_part_of_a_host and (short not in taken or short == short_name(value)):
                others.setdefault(value, []).append(text)
        return Names(own, others)

    def _scan_cost(self, leaf: c.Matches) -> int:
        return len(self.index(leaf.subject).buckets) * leaf.pattern.weight

    def _match_leaf(self, leaf: c.Leaf) -> VnodeSet:
        if isinstance(leaf, c.IsSet):
            return mask_of((n for n, value in enumerate(self.values(leaf.subject)) if value is not None), self.size)
        index = self.index(leaf.subject)
        if isinstance(leaf, c.Equals):
            return index.equal(leaf.choices)
        if isinstance(leaf, c.Ordered):
            return index.compare(leaf.operator, leaf.bound)
        if _spell_cost(leaf) <= self._scan_cost(leaf):
            return index.equal(leaf.pattern.names())
        return index.equal(leaf.pattern.among(index.buckets))

    def _values(self, resource: c.Resource) -> List[Optional[Value]]:
        """Each vnode's value, by position."""
        if resource.whole_host:
            return self._host_sums(attr.evolve(resource, whole_host=False))
        values: List[Optional[Value]] = [1 if resource.name == ONE_PER_VNODE else None] * self.size
        column = self.table.columns.get(resource.name, {})
        for (text, positions), value in zip(column.items(), resource.read_all(column)):
            if value is None:
                self._refuse(resource, text, positions[0])
            for position in positions:
                values[position] = value
        return values

    def _refuse(self, resource: c.Resource, text: str, position: int) -> None:
        try:
            resource.read(text)
        except Error as error:
            raise Error(f"{excerpt(self.table.names[position])} has a bad {resource.name}: {error}.") from None

    def _host_sums(self, resource: c.Resource) -> List[Optional[Value]]:
        own: List[Any] = list(self.values(resource))
        for position in self.table.repeats.get(resource.name, ()):
            own[position] = 0
        sums: List[Optional[Value]] = []
        for host in self.hosts:
            sums += [c.host_sum(own[host.start : host.stop])] * len(host)
        return sums

    def _index(self, subject: c.Subject) -> Index:
        if isinstance(subject, c.Ratio):
            by_ratio = positions_by_value(subject.values(self.values, self.size))
            by_ratio.pop(None, None)
            return Index(by_ratio, self.size)
        if subject.whole_host and len(self.table.host_ends) == self.size and subject.type.numeric:
            return self.index(attr.evolve(subject, whole_host=False))
        key = version_key if subject.type is ResourceType.STRING else None
        return Index(self._own_buckets(subject) or self._buckets(subject), self.size, key)

    def _own_buckets(self, resource: c.Resource) -> Optional[Dict[Any, List[int]]]:
        """The table's own lists, if every vnode has one value of the resource, and no two texts read alike."""
        column = self.table.columns.get(resource.name, {})
        has_one_value = not (resource.whole_host or resource.naming or resource.type is ResourceType.ARRAY)
        if not has_one_value or sum(map(len, column.values())) != self.size:
            return None
        buckets = dict(zip(resource.read_all(column), column.values()))
        return buckets if len(buckets) == len(column) and None not in buckets else None

    def _buckets(self, resource: c.Resource) -> Dict[Any, List[int]]:
        buckets: Dict[Any, List[int]] = {}
        for value, positions in positions_by_value(self.values(resource)).items():
            for item in resource.compared(value):
                buckets.setdefault(item, []).extend(positions)
        return buckets


def _spell_cost(leaf: c.Matches) -> int:
    """Return the cost of looking up each name that a pattern spells. With a `*` there is no end to them."""
    return leaf.pattern.count() if leaf.pattern.finite else 2**63
