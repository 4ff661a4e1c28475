"""Syntax tree to typed conditions. An unknown name or a wrong type is an error here, never "no match"."""

from typing import Dict, Iterator, Mapping, Optional, Tuple

from .comparisons import Typer, same_group
from .conditions import All, Alternative, AnyOf, Condition, Equals, IsSet, Not, Resource, Same
from .errors import FilterError, excerpt
from .parser import parse
from .schema import Schema
from .syntax import Both, Comparison, Filter, Flag, Negation, Node, Word, alternatives
from .values import DESCRIPTIONS, ResourceType

_EXAMPLES = {
    ResourceType.LONG: ">=1",
    ResourceType.FLOAT: ">=1",
    ResourceType.SIZE: ">=1gb",
    ResourceType.STRING: "==VALUE",
    ResourceType.ARRAY: "==VALUE",
}


def resolve(parsed: Filter, schema: Schema, aliases: Optional[Mapping[str, str]] = None) -> Tuple[Alternative, ...]:
    """`aliases` must have passed `aliases_used`, which finds those that refer to themselves."""
    return _Resolver(Typer(schema, aliases or {})).alternatives(parsed)


class _Resolver:
    def __init__(self, typer: Typer) -> None:
        self._typer = typer
        self._resolved_aliases: Dict[str, Condition] = {}

    def alternatives(self, parsed: Filter) -> Tuple[Alternative, ...]:
        return tuple(self._alternative(node) for part in alternatives(parsed) for node in self._expanded(part))

    def _alias(self, node: Node) -> Optional[Filter]:
        text = self._typer.aliases.get(node.name.text.lower()) if isinstance(node, Flag) else None
        return None if text is None else parse(text)

    def _expanded(self, node: Node) -> Iterator[Node]:
        """An alias that stands alone may bring alternatives of its own."""
        alias = self._alias(node)
        if alias is None:
            yield node
        else:
            for part in alternatives(alias):
                yield from self._expanded(part)

    def _conjuncts(self, node: Node) -> Iterator[Node]:
        alias = self._alias(node)
        if isinstance(node, Both):
            for operand in dict.fromkeys(node.operands):
                yield from self._conjuncts(operand)
        elif alias is not None and len(alternatives(alias)) == 1:
            yield from self._conjuncts(alternatives(alias)[0])
        else:
            yield node

    def _alternative(self, node: Node) -> Alternative:
        typed = [(part, self._same(part)) for part in self._conjuncts(node)]
        conditions = tuple(IsSet(same.resource) if same else self._condition(part) for part, same in typed)
        return Alternative(
            conditions[0] if len(conditions) == 1 else All(conditions),
            tuple(dict.fromkeys(same for _, same in typed if same)),
        )

    def _same(self, node: Node) -> Optional[Same]:
        if not isinstance(node, Comparison) or node.operator != "==" or len(node.choices) > 1:
            return None
        group = same_group(node.choices[0])
        if group is None:
            return None
        subject = self._typer.subject(node.subject)
        if not isinstance(subject, Resource):
            raise FilterError("pbs.same needs a resource, not a ratio.", node.subject.span)
        return Same(subject, group)

    def _condition(self, node: Node) -> Condition:
        if isinstance(node, Comparison):
            return self._typer.comparison(node)
        if isinstance(node, Flag):
            return self._flag(node)
        if isinstance(node, Negation):
            return Not(self._condition(node.operand))
        operands = tuple(map(self._condition, dict.fromkeys(node.operands)))
        return All(operands) if isinstance(node, Both) else AnyOf(operands)

    def _flag(self, node: Flag) -> Condition:
        alias = self._alias(node)
        if alias is None:
            return self._boolean(node.name)
        name = node.name.text.lower()
        if len(alternatives(alias)) > 1:
            problem = f"the alias '{name}' has an 'else', so it must stand alone. Give the rest as another node_filter."
            raise FilterError(problem, node.name.span)
        if name not in self._resolved_aliases:
            self._resolved_aliases[name] = self._condition(alternatives(alias)[0])
        return self._resolved_aliases[name]

    def _boolean(self, word: Word) -> Condition:
        subject = self._typer.subject(word)
        if isinstance(subject, Resource):
            resource_type = subject.type
        else:
            resource_type = ResourceType.SIZE if subject.dimension else ResourceType.FLOAT
        if isinstance(subject, Resource) and resource_type is ResourceType.BOOLEAN:
            return Equals(subject, (True,))
        name = excerpt(word.text)
        example = name + _EXAMPLES[resource_type]
        problem = f"'{name}' is {DESCRIPTIONS[resource_type]}, not true or false. Compare it, as in {example}."
        if resource_type.numeric and word.span.end == len(word.span.source):
            problem += " If you did, put the filter in quotes: the shell takes < and > for itself."
        raise FilterError(problem, word.span)
