"""What one chunk asks of a vnode, in a form that can be stored and judged again later."""

import itertools
from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter import Error, parse
from nodefilter import conditions as c
from nodefilter.aliases import aliases_used
from nodefilter.schema import Schema
from nodefilter.values import ResourceType

OPEN = -1
UNLIKE = "!"
ONE_OF = "|"
# Equal nodes report unequal sizes, so those within this factor count as the same.
SAME_SIZE = 1.01

Pairs = Tuple[Tuple[str, str], ...]


@attr.frozen
class ChunkFilter:
    """All the filters that apply to one chunk, which must all hold.

    It keeps the aliases that they use, so that a later config cannot change their meaning.

    The planner narrows the filters: `picks` has the alternative chosen for each, and `bound` the values chosen for
    resources. A name there may start with `UNLIKE` for a value to keep off, or with `ONE_OF` for each of several.

    Those of the filters that are `imposed` come from the site, and may be taken away again.
    """

    filters: Tuple[str, ...]
    aliases: Pairs = ()
    picks: Tuple[int, ...] = ()
    bound: Pairs = ()
    imposed: Tuple[str, ...] = ()

    @classmethod
    def of(cls, filters: Iterable[str], aliases: Mapping[str, str], imposed: Tuple[str, ...] = ()) -> "ChunkFilter":
        """Build one from the texts of filters, without repetitions, and with those of the `aliases` that they use."""
        texts = tuple(dict.fromkeys(filters))
        return cls(texts, tuple(sorted(aliases_used(map(parse, texts), aliases).items())), imposed=imposed)

    @property
    def own(self) -> Tuple[str, ...]:
        """The filters that the job's owner has given."""
        return tuple(text for text in self.filters if text not in self.imposed)

    def imposing(self, other: "ChunkFilter") -> "ChunkFilter":
        """Return a copy that also has the other's filters, marked as imposed. Its own aliases win over the other's."""
        added = tuple(text for text in other.filters if text not in self.filters)
        aliases = tuple(sorted({**dict(other.aliases), **dict(self.aliases)}.items()))
        return attr.evolve(self, filters=self.filters + added, aliases=aliases, imposed=self.imposed + added)

    def condition(self, resolved: Sequence[Sequence[c.Alternative]], schema: Schema) -> c.Condition:
        """Return the one condition that a vnode must meet, with the chosen alternatives and values.

        `resolved` has the alternatives of each filter. Where none is chosen yet, any of them will do.
        """
        values = list(self._values(schema))
        # Having a certain value implies having one. Without the repetition, plain resources can often say it all.
        implied = {c.IsSet(resource) for resource in filter(None, map(_surely_set, values))}
        tests: List[c.Condition] = []
        for condition in self._picked(resolved):
            tests += [test for test in c.conjuncts(condition) if test not in implied]
        return c.All((*tests, *values))

    def _values(self, schema: Schema) -> Iterator[c.Condition]:
        several: Dict[str, List[c.Condition]] = {}
        for name, text in self.bound:
            bare = name.lstrip(UNLIKE + ONE_OF)
            resource = schema.find(bare)
            if resource is None:
                raise Error(f"the server no longer has the resource '{bare}'.")
            condition = bound_to(resource, text)
            if name.startswith(ONE_OF):
                several.setdefault(name, []).append(condition)
            else:
                yield c.Not(condition) if name.startswith(UNLIKE) else condition
        yield from map(c.any_of, several.values())

    def _picked(self, resolved: Sequence[Sequence[c.Alternative]]) -> Iterator[c.Condition]:
        picks = itertools.chain(self.picks, itertools.repeat(OPEN))
        for alternatives, pick in zip(resolved, picks):
            chosen = alternatives if pick == OPEN else alternatives[pick : pick + 1]
            yield c.any_of([each.condition for each in chosen])

    def length(self) -> int:
        """Return the number of characters in all its filters."""
        return sum(map(len, self.filters))

    def __str__(self) -> str:
        return " and ".join(f"{{{text}}}" if len(self.filters) > 1 else text for text in self.filters)


# For a job that has no binding yet. No vnode has an empty name.
NOWHERE = ("vnode", "")


def keeping_off(text: str, aliases: Mapping[str, str]) -> ChunkFilter:
    """Return an imposed filter that keeps a chunk off the vnodes that `text` matches. `text` must be known to parse."""
    opposite = f"not {{{text}}}"
    return ChunkFilter.of([opposite], aliases, imposed=(opposite,))


def bound_to(resource: c.Resource, text: str) -> c.Condition:
    """Return the condition that a vnode has the value that was chosen for a resource.

    A size stands for all sizes from itself up to `SAME_SIZE` times itself.
    """
    value = text if resource.type is ResourceType.ARRAY else resource.read(text)
    if resource.type is ResourceType.SIZE and isinstance(value, int):
        return c.All((c.Ordered(resource, ">=", value), c.Ordered(resource, "<=", value * SAME_SIZE)))
    return c.Equals(resource, (value,))


def _surely_set(condition: c.Condition) -> Optional[c.Resource]:
    """Return the resource that must be set for a condition to hold, if any. Unset equals only 0 and false."""
    if isinstance(condition, c.Equals) and isinstance(condition.subject, c.Resource) and condition.choices[0]:
        return condition.subject
    return None
