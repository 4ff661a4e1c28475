"""The small changes that are worth trying on a request. None of them touches a clause that names hosts."""

import functools
import re
from typing import Any, Callable, Dict, Iterator, List, Optional, Sequence

import attr

from nodefilter import conditions as c
from nodefilter import parse
from nodefilter.errors import excerpt, plural
from nodefilter.syntax import Comparison, alternatives
from nodefilter.values import ResourceType
from pbs_hooks.state.site import Site
from placement.planner.context import Context
from placement.request.select import FILTER_KEYS, Chunk, Field
from placement.vnodes.kinds import telling_values

from .draft import Draft, clauses_of, joined

_MOST_CLAUSES = 8
_MOST_VALUES = 6
_MOST_CHUNKS = 4
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9][\w.-]*")
# A walltime leaves this much of a gap, so that it still fits when its owner has read the suggestion and typed it.
_SECONDS_TO_TYPE = 120
_WALLTIME_STEP = 300
# A change's size is the share of the chunks or of the walltime that it gives up. These two rank among those.
_SIZE_OF_ANOTHER_VALUE = 0.3
_SIZE_OF_A_DROPPED_CLAUSE = 0.4


@attr.frozen
class Change:
    """A changed request, with the change in `words`. The `size` of a change is from 0 to 1."""

    draft: Draft
    words: str
    size: float


@attr.frozen
class Ladder:
    """Changes of one `kind` to one thing. Each of the `steps` gives a larger `change` than the one before.

    The `lesser` ladders have changes that can help only if this one's do, as another model can only if any model would.
    """

    kind: str
    steps: Sequence[Any]
    change: Callable[[Any], Change]
    lesser: Sequence["Ladder"] = ()


def ladders(draft: Draft, site: Site, context: Context) -> Iterator[Ladder]:
    """Think of all the changes to a request, which is placed in this `context`."""
    yield from _Clauses(draft, site).ladders()
    largest_first = sorted(enumerate(draft.chunks), key=lambda each: -_units(each[1]))
    for position, chunk in largest_first[:_MOST_CHUNKS]:
        yield Ladder("size", range(_units(chunk) - 1, 0, -1), functools.partial(_smaller, draft, position))
    # The scheduler shrinks a job that has a min_walltime by itself.
    if "min_walltime" not in draft.resources:
        yield Ladder("walltime", _gaps(context), functools.partial(_shorter, draft, context.run.walltime))


def _units(chunk: Chunk) -> int:
    """Give the number of its ranks or its chunks. It is 0 for a range of ranks, which leaves the choice to us."""
    ranks = chunk.get("ranks")
    if ranks is None:
        return chunk.count
    return int(ranks) if ranks.isdigit() else 0


def _smaller(draft: Draft, position: int, number: int) -> Change:
    chunks = list(draft.chunks)
    old = chunks[position]
    if old.get("ranks"):
        unit = "rank"
        fields = (Field(f"ranks={number}") if field.key == "ranks" else field for field in old.fields)
        chunks[position] = attr.evolve(old, fields=tuple(fields))
    else:
        unit = "chunk"
        chunks[position] = attr.evolve(old, written_count=str(number))
    where = f" in chunk {position + 1}" if len(chunks) > 1 else ""
    words = f"ask for {plural(number, unit)} in place of {_units(old):,}{where}"
    return Change(draft.with_chunks(chunks), words, 1 - number / _units(old))


def _gaps(context: Context) -> List[int]:
    """List the walltimes that end before some top job or reservation begins, the longest first."""
    calendar = context.load.calendar
    now = context.run.now
    starts = [now, *(time for time in calendar.timeline.times if time > now)]
    gaps = {hold.start - start for hold in calendar.holds_against(context.priority) for start in starts}
    walltimes = {(gap - _SECONDS_TO_TYPE) // _WALLTIME_STEP * _WALLTIME_STEP for gap in gaps}
    return sorted((each for each in walltimes if 0 < each < context.run.walltime), reverse=True)


def _shorter(draft: Draft, walltime: int, seconds: int) -> Change:
    changed = draft.with_walltime(seconds)
    return Change(changed, f"ask for a walltime of {changed.resources['walltime']}", 1 - seconds / walltime)


class _Clauses:
    """Changes to what a request asks of its vnodes. A clause that several chunks share is changed in all of them."""

    def __init__(self, draft: Draft, site: Site) -> None:
        self._draft = draft
        self._cluster = site.cluster
        self._aliases = tuple(site.config.aliases.items())
        self._schema = site.cluster.inventory.schema

    def ladders(self) -> Iterator[Ladder]:
        texts = [*self._draft.filters.values(), *(text for chunk in self._draft.chunks for text in chunk.filters)]
        clauses = dict.fromkeys(clause for text in texts for clause in clauses_of(text))
        for clause in [each for each in clauses if not self._names_hosts(each)][:_MOST_CLAUSES]:
            change = functools.partial(self._clause_change, clause)
            yield Ladder("drop", [""], change, list(self._other_clauses(clause, change)))
        fields = dict.fromkeys(field for chunk in self._draft.chunks for field in chunk.fields)
        for field in list(filter(self._picks_vnodes, fields))[:_MOST_CLAUSES]:
            change = functools.partial(self._field_change, field)
            others = self._other_strings(field.key, [field.value])
            yield Ladder("drop", [""], change, [Ladder("value", [f"{field.key}={each}"], change) for each in others])

    def _names_hosts(self, clause: str) -> bool:
        """It may do so through an alias."""
        resolved = self._cluster.alternatives(clause, self._aliases)
        return any(name in c.NAMING_RESOURCES for each in resolved for name in c.resource_names(each.condition))

    def _picks_vnodes(self, field: Field) -> bool:
        """Whether a resource of a chunk is like `model=bro`, and not an amount or the name of a host or vnode."""
        if field.key in c.NAMING_RESOURCES:
            return False
        resource_type = self._schema.types.get(field.key)
        return resource_type is not None and not resource_type.numeric and self._cluster.checks(field.key)

    def _other_clauses(self, clause: str, change: Callable[[str], Change]) -> Iterator[Ladder]:
        """For `model==bro` these are the other models, and for `mem>=256gb` each lower size that vnodes have."""
        node, *later = alternatives(parse(clause))
        if later or not isinstance(node, Comparison) or node.choices[0].text.lower().startswith("pbs."):
            return
        name = node.subject.text.lower()
        resource = self._schema.find(name)
        if node.operator == "==":
            for value in self._other_strings(name, [choice.text for choice in node.choices]):
                yield Ladder("value", [f"{name}=={value}"], change)
        elif node.operator in (">", ">=") and resource and resource.type.numeric:
            (resolved,) = self._cluster.alternatives(clause, self._aliases)
            allowed = self._cluster.inventory.mask(resolved.condition)
            lower = [value for value, vnodes in self._values(name).items() if vnodes & ~allowed]
            # The lowest of all is the same as no clause.
            yield Ladder("value", [f"{name}>={value}" for value in reversed(lower[1:])], change)

    def _other_strings(self, name: str, asked: Sequence[str]) -> List[str]:
        if self._schema.types.get(name) is not ResourceType.STRING:
            return []
        return [value for value in self._values(name) if value not in asked][:_MOST_VALUES]

    def _values(self, name: str) -> Dict[str, int]:
        """The values of a resource that tells kinds of vnode apart, each with its vnodes."""
        resource = c.Resource(name, self._schema.types.get(name, ResourceType.STRING))
        by_value = _telling_values(self._cluster.inventory).get(resource, {})
        return {value: vnodes for value, vnodes in by_value.items() if _PLAIN_VALUE.fullmatch(value)}

    def _clause_change(self, old: str, new: str) -> Change:
        def edited(text: str) -> str:
            clauses = clauses_of(text)
            if old not in clauses:
                return text
            return joined([each for each in (new if clause == old else clause for clause in clauses) if each])

        def edited_field(field: Field) -> Optional[Field]:
            if field.key not in FILTER_KEYS or old not in clauses_of(field.value):
                return field
            text = edited(field.value)
            return Field(f"{field.key}={text}") if text else None

        filters = {key: edited(text) for key, text in self._draft.filters.items() if edited(text)}
        return _replacing(attr.evolve(self._with_fields(edited_field), filters=filters), old, new)

    def _field_change(self, old: Field, new: str) -> Change:
        replacement = Field(new) if new else None
        return _replacing(self._with_fields(lambda field: replacement if field == old else field), old.text, new)

    def _with_fields(self, edit: Callable[[Field], Optional[Field]]) -> Draft:
        before = self._draft.chunks
        after = tuple(attr.evolve(chunk, fields=tuple(filter(None, map(edit, chunk.fields)))) for chunk in before)
        return self._draft if after == before else self._draft.with_chunks(after)


_telling_values = functools.lru_cache(maxsize=1)(telling_values)


def _replacing(draft: Draft, old: str, new: str) -> Change:
    if new:
        return Change(draft, f"take {new} in place of {excerpt(old)}", _SIZE_OF_ANOTHER_VALUE)
    return Change(draft, f"drop {excerpt(old)}", _SIZE_OF_A_DROPPED_CLAUSE)
