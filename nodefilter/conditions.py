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
    """A resource that a filter compares. It means a vnode's own value or, with `whole_host`, the sum over its host.

    For `host` and `vnode`, a comparison looks at all the names that the `naming` gives for the value.
    """

    name: str
    type: ResourceType
    whole_host: bool = False
    naming: Optional[Naming] = attr.field(default=None, repr=False)

    def read(self, text: str) -> Value:
        """Read a text as a value of this resource, or raise `Error`."""
        # Host names are the one string whose case PBS ignores.
        return read(self.type, text.lower() if self.name == "host" else text)

    def read_all(self, texts: Collection[str]) -> List[Optional[Value]]:
        """Read many values at once, giving None for one that is not of its type."""
        return read_all(self.type, [text.lower() for text in texts] if self.name == "host" else texts)

    @property
    def unset(self) -> Optional[Value]:
        """The value that PBS assumes on a vnode that has none: 0 for a number, false for a boolean, or else None."""
        if self.type.numeric:
            return 0
        return False if self.type is ResourceType.BOOLEAN else None

    def compared(self, value: Optional[Value]) -> Tuple[Any, ...]:
        """Return what a comparison looks at on a vnode with this value, which is nothing, one value or several."""
        if self.naming and isinstance(value, str):
            return self.naming(value)
        return items_of(self.unset if value is None else value)


def host_sum(values: Iterable[Any]) -> Optional[Value]:
    """Add up the values of a host's vnodes. The sum is None only if the value is unset on all of them.

    They are sorted first, so that floats add up alike in any order.
    """
    present = sorted(value for value in values if value is not None)
    return sum(present) if present else None


# Gives a vnode's value of a resource, or None if it has none.
Lookup = Callable[[Resource], Optional[Value]]
# Gives the same for many vnodes at once.
Columns = Callable[[Resource], Sequence[Any]]
Factor = Union[Resource, Number]


@attr.frozen
class Product:
    """One side of a numeric comparison: the factors in `times`, divided by those in `over`.

    Its unit is bytes to the power of `dimension`, which is 1 for a size and 0 for a plain number.
    """

    times: Tuple[Factor, ...]
    over: Tuple[Factor, ...] = ()
    dimension: int = attr.field(default=0, eq=False)

    @property
    def resources(self) -> List[Resource]:
        """The factors that are resources and not numbers."""
        return [factor for factor in self.times + self.over if isinstance(factor, Resource)]

    @property
    def lone(self) -> Optional[Factor]:
        """The only factor, or None if there are several."""
        return self.times[0] if len(self.times) == 1 and not self.over else None

    def values(self, columns: Columns, size: int) -> List[float]:
        """Compute the product for each of `size` vnodes. It is NaN where it divides by zero."""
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
    """The subject of a comparison that needs arithmetic, such as `mem/ncpus`. Its value is `left` minus `right`.

    `right` is 0 unless resources stand on both sides of the comparison.
    """

    left: Product
    right: Product = Product((0,))

    def values(self, columns: Columns, size: int) -> List[Optional[float]]:
        """Compute the value for each of `size` vnodes. It is None where either side divides by zero."""
        differences = map(operator.sub, self.left.values(columns, size), self.right.values(columns, size))
        return [None if math.isnan(difference) else difference for difference in differences]


Subject = Union[Resource, Ratio]


def _values(subject: Subject, lookup: Lookup) -> Tuple[Any, ...]:
    if isinstance(subject, Ratio):
        return items_of(subject.values(lambda resource: [lookup(resource)], 1)[0])
    return subject.compared(lookup(subject))


def items_of(value: Optional[Value]) -> Tuple[Any, ...]:
    """Return a value as a tuple: a string_array's items, any other value alone, and nothing for None."""
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


@attr.frozen(cache_hash=True)
class Equals:
    """The condition that the subject has one of the `choices`, as in `model==bro|has`."""

    subject: Subject
    choices: Tuple[Value, ...]

    def holds(self, lookup: Lookup) -> bool:
        return any(value in self.choices for value in _values(self.subject, lookup))


@attr.frozen(cache_hash=True)
class Ordered:
    """The condition that the subject is above or below a `bound`, as in `mem>=64gb`. Strings compare as versions."""

    subject: Subject
    operator: str
    bound: Value

    def holds(self, lookup: Lookup) -> bool:
        key: Any = version_key if isinstance(self.bound, str) else lambda number: number
        compare = ORDERINGS[self.operator]
        return any(compare(key(value), key(self.bound)) for value in _values(self.subject, lookup))


@attr.frozen
class Matches:
    """The condition that a resource matches a pattern, as in `gpu_model==a100*`."""

    subject: Resource
    pattern: Pattern

    def holds(self, lookup: Lookup) -> bool:
        return any(map(self.pattern.matches, _values(self.subject, lookup)))


@attr.frozen
class IsSet:
    """The condition that a vnode has a value for the resource, as in `gpu_model==pbs.any`."""

    subject: Resource

    def holds(self, lookup: Lookup) -> bool:
        return lookup(self.subject) is not None


@attr.frozen
class Not:
    """The condition that its operand does not hold."""

    operand: "Condition"

    def holds(self, lookup: Lookup) -> bool:
        return not self.operand.holds(lookup)


@attr.frozen
class All:
    """The condition that all of its operands hold. With none, it holds on every vnode."""

    operands: Tuple["Condition", ...]

    def holds(self, lookup: Lookup) -> bool:
        return all(operand.holds(lookup) for operand in self.operands)


@attr.frozen
class AnyOf:
    """The condition that at least one of its operands holds."""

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
    """A rule for a resource's values across several chunks, such as `switch==pbs.same` or `rack==pbs.distinct`.

    `group` is the name that may follow the rule, as in `pbs.same.a`. `most` is the number of `pbs.atmost`.
    """

    resource: Resource
    group: str = ""
    rule: Rule = Rule.SAME
    most: int = 1

    @property
    def is_one_value(self) -> bool:
        """Whether all chunks of the group must have one and the same value."""
        return self.rule not in (Rule.ATMOST, Rule.DISTINCT)

    @property
    def is_ordered(self) -> bool:
        """Whether the rule prefers some values to others, as `pbs.highest` and `pbs.lowest` do."""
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
    """Join conditions with `or`. A single one is returned as it is."""
    return conditions[0] if len(conditions) == 1 else AnyOf(tuple(conditions))


def leaves(condition: Condition) -> Iterator[Leaf]:
    """Give each comparison in a condition, however deep it lies under `and`, `or` and `not`."""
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
    """Give the parts that a condition joins with `and`, or the condition itself if it is no `and`."""
    if isinstance(condition, All):
        for operand in condition.operands:
            yield from conjuncts(operand)
    else:
        yield condition


def resource_names(condition: Condition) -> Iterator[str]:
    """Give the name of each resource that a condition compares, including those in ratios."""
    for leaf in leaves(condition):
        subject = leaf.subject
        resources = [subject] if isinstance(subject, Resource) else subject.left.resources + subject.right.resources
        yield from (resource.name for resource in resources)
