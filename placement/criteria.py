"""What one chunk asks of a vnode, in a form that can be stored and judged again later."""

from typing import Iterable, Mapping, Tuple

import attr

from nodefilter import Error, parse
from nodefilter.aliases import aliases_used
from nodefilter.conditions import All, Condition
from nodefilter.resolver import resolve
from nodefilter.schema import Schema


@attr.frozen
class Criteria:
    """Filters that must all hold. They keep the aliases they use, so a later config cannot change their meaning."""

    filters: Tuple[str, ...]
    aliases: Tuple[Tuple[str, str], ...] = ()

    @classmethod
    def of(cls, filters: Iterable[str], aliases: Mapping[str, str]) -> "Criteria":
        texts = tuple(dict.fromkeys(filters))
        return cls(texts, tuple(sorted(aliases_used(map(parse, texts), aliases).items())))

    def condition(self, schema: Schema) -> Condition:
        resolved = [resolve(parse(text), schema, dict(self.aliases)) for text in self.filters]
        if any(len(alternatives) > 1 or alternatives[0].same for alternatives in resolved):
            raise Error("this release cannot plan a job with pbs.same or else. Name the values, as in model==bro|has.")
        return All(tuple(alternatives[0].condition for alternatives in resolved))

    def __str__(self) -> str:
        return " and ".join(f"{{{text}}}" if len(self.filters) > 1 else text for text in self.filters)
