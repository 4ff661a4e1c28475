"""A filter with its names and values typed, and what it means for one vnode.

This is the definition of the language. `placement` gives the same answers from indexes.
"""

import enum
import math
import operator
from typing import Any, Callable, Collection, Dict, Iterable, Iterator, List, Optional, Sequence, Tuple, Union

import attr

from .names import Naming
from .patterns import Pattern
from .values import Number, ResourceType, Value, read, read_all, version_key

ORDERINGS: Dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# The resources that say which vnode or host it is, and not what it is like.
NAMING_RESOURCES = ("host", "vnode")


@attr.frozen(cache_hash=True)
class Resource:
    """A vnode's own value, or with `whole_host` the sum over its host's vnodes.

    A comparison looks at all the names that a `naming` gives for the value.
    """

    name: str
    type: ResourceType
    whole_host: bool = False
    naming: Optional[Naming] = attr.field(default=None, repr=False)

    def read(self, text: str) -> Value:
        # Host names are the one string whose case PBS ignores.
        return read(self.type, text.lower() if self.name == "host" else text)

    def read_all(self, texts: Collection[str]) -> List[Optional[Value]]:
        """Read many values at once, giving None for one that is not of its type."""
        return read_all(self.type, [text.lower() for text in texts] if self.name == "host" else texts)

    @property
    def unset(self) -> Optional[Value]:
        """What PBS takes the value to be on a vnode that has none."""
        if self.type.numeric:
            return 0
        return False if self.type is ResourceType.BOOLEAN else None

    def compared(self, value: Optional[Value]) -> Tuple[Any, ...]:
        """What a comparison looks at on a vnode with this value: nothing, one value, or several."""
        if self.naming and isinstance(value, str):
            return self.naming(value)
        return items_of(self.unset if value is None else value)


def host_sum(values: Iterable[Any]) -> Optional[Value]:
    """Unset only if it is unset on every vnode. Sorted, so that floats add up alike in any order."""
    present = sorted(value for value in values if value is not None)
    return sum(present) if present else None


# Gives a vnode's value of a resource, or None if it has none.
Lookup = Callable[[Resource], Optional[Value]]
# Gives the same for many vnodes at once.
Columns = Callable[[Resource], Sequence[Any]]
Factor = Union[Resource, Number]


@attr.frozen
class Product:
    """Its unit is bytes to the power of `dimension`: 1 for a size, 0 for a plain number."""

    times: Tuple[Factor, ...]
    over: Tuple[Factor, ...] = ()
    dimension: int = attr.field(default=0, eq=False)

    @property
    def resources(self) -> List[Resource]:
        return [factor for factor in self.times + self.over if isinstance(factor, Resource)]

    @property
    def lone(self) -> Optional[Factor]:
        """The factor, if there is only one."""
        return self.times[0] if len(self.times) == 1 and not self.over else None

    def values(self, columns: Columns, size: int) -> List[float]:
        """NaN where it divides by zero."""
        pairs = list(zip(_multiply(self.times, columns, size), _multiply(self.over, columns, size)))
        quotients = {pair: _divide(*pair) for pair in set(pairs)}
        return [quotients[pair] for pair in pairs]


def _multiply(factors: Tuple[Factor, ...], columns: Columns, size: int) -> List[float]:
    products = [1.0] * size
    for factor in factors:
        numbers = columns(factor) if isinstance(factor, Resource) else [factor] * size
        products = [product * (number or 0) for product, number in zip(products, numbers)]
    return products


def _divide(dividend: float, divisor: float) -> float:
    if not divisor:
        return math.nan
    # Fifteen digits drop the binary noise that would make 2.6*3 differ from 7.8.
    return float(f"{dividend / divisor:.15g}")


@attr.frozen
class Ratio:
    """`left` minus `right`. The right side is there only when resources stand on both sides."""

    left: Product
    right: Product = Product((0,))

    def values(self, columns: Columns, size: int) -> List[Optional[float]]:
        differences = map(operator.sub, self.left.values(columns, size), self.right.values(columns, size))
        return [None if math.isnan(difference) else difference for difference in differences]


Subject = Union[Resource, Ratio]


def _values(subject: Subject, lookup: Lookup) -> Tuple[Any, ...]:
    if isinstance(subject, Ratio):
        return items_of(subject.values(lambda resource: [lookup(resource)], 1)[0])
    return subject.compared(lookup(subject))


def items_of(value: Optional[Value]) -> Tuple[Any, ...]:
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


@attr.frozen(cache_hash=True)
class Equals:
    subject: Subject
    choices: Tuple[Value, ...]

    def holds(self, lookup: Lookup) -> bool:
        return any(value in self.choices for value in _values(self.subject, lookup))


@attr.frozen(cache_hash=True)
class Ordered:
    subject: Subject
    operator: str
    bound: Value

    def holds(self, lookup: Lookup) -> bool:
        key: Any = version_key if isinstance(self.bound, str) else lambda number: number
        compare = ORDERINGS[self.operator]
        return any(compare(key(value), key(self.bound)) for value in _values(self.subject, lookup))


@attr.frozen
class Matches:
    subject: Resource
    pattern: Pattern

    def holds(self, lookup: Lookup) -> bool:
        return any(map(self.pattern.matches, _values(self.subject, lookup)))


@attr.frozen
class IsSet:
    subject: Resource

    def holds(self, lookup: Lookup) -> bool:
        return lookup(self.subject) is not None


@attr.frozen
class Not:
    operand: "Condition"

    def holds(self, lookup: Lookup) -> bool:
        return not self.operand.holds(lookup)


@attr.frozen
class All:
    operands: Tuple["Condition", ...]

    def holds(self, lookup: Lookup) -> bool:
        return all(operand.holds(lookup) for operand in self.operands)


@attr.frozen
class AnyOf:
    operands: Tuple["Condition", ...]

    def holds(self, lookup: Lookup) -> bool:
        return any(operand.holds(lookup) for operand in self.operands)


Leaf = Union[Equals, Ordered, Matches, IsSet]
Condition = Union[Leaf, Not, All, AnyOf]


class Rule(enum.Enum):
    """What the chunks of a group must do with a resource's values. Each is spelt as after `pbs.`."""

    SAME = "same"
    HIGHEST = "highest"
    LOWEST = "lowest"
    ATMOST = "atmost"
    DISTINCT = "distinct"


@attr.frozen
class Same:
    """`resource==pbs.same`, or with a group `resource==pbs.same.group`, and likewise for any other `rule`.

    `most` is the number of `pbs.atmost`.
    """

    resource: Resource
    group: str = ""
    rule: Rule = Rule.SAME
    most: int = 1

    @property
    def is_one_value(self) -> bool:
        return self.rule not in (Rule.ATMOST, Rule.DISTINCT)

    @property
    def is_ordered(self) -> bool:
        return self.rule in (Rule.HIGHEST, Rule.LOWEST)


@attr.frozen
class Alternative:
    """One part of a filter between its `else`s. Its condition asks that each of `same` is set.

    `unlike` has each `resource!=pbs.same.group`.
    """

    condition: Condition
    same: Tuple[Same, ...] = ()
    unlike: Tuple[Same, ...] = ()


def any_of(conditions: Sequence[Condition]) -> Condition:
    return conditions[0] if len(conditions) == 1 else AnyOf(tuple(conditions))


def leaves(condition: Condition) -> Iterator[Leaf]:
    if isinstance(condition, Not):
        yield from leaves(condition.operand)
    elif isinstance(condition, (All, AnyOf)):
        for operand in condition.operands:
            yield from leaves(operand)
    else:
        yield condition


def literals(condition: Condition, is_negated: bool = False) -> Iterator[Condition]:
    """Give each comparison, inside a `Not` if passing it counts against a vnode."""
    if isinstance(condition, Not):
        yield from literals(condition.operand, not is_negated)
    elif isinstance(condition, (All, AnyOf)):
        for operand in condition.operands:
            yield from literals(operand, is_negated)
    else:
        yield Not(condition) if is_negated else condition


def conjuncts(condition: Condition) -> Iterator[Condition]:
    if isinstance(condition, All):
        for operand in condition.operands:
            yield from conjuncts(operand)
    else:
        yield condition


def resource_names(condition: Condition) -> Iterator[str]:
    """Of all that it compares, in ratios too."""
    for leaf in leaves(condition):
        subject = leaf.subject
        resources = [subject] if isinstance(subject, Resource) else subject.left.resources + subject.right.resources
        yield from (resource.name for resource in resources)
