"""Turning a syntax tree into typed conditions. An unknown name or a wrong type is an error here, never "no match"."""

from typing import Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from .comparisons import Typer, is_any, rule_of
from .conditions import All, Alternative, AnyOf, Condition, Equals, IsSet, Not, Resource, Rule, Same
from .errors import FilterError, excerpt
from .parser import parse
from .schema import Schema
from .syntax import Both, Comparison, Filter, Negation, Node, Word, alternatives
from .values import DESCRIPTIONS, ResourceType

_EXAMPLES = {
    ResourceType.LONG: ">=1",
    ResourceType.FLOAT: ">=1",
    ResourceType.SIZE: ">=1gb",
    ResourceType.STRING: "==VALUE",
    ResourceType.ARRAY: "==VALUE",
}
_MOST_DIGITS = 3
_FEW_OPERANDS = 4
# The first have no order. Of the others a vnode can count as having several values.
_UNSUITED = {
    **dict.fromkeys((Rule.HIGHEST, Rule.LOWEST), (ResourceType.BOOLEAN, ResourceType.ARRAY)),
    **dict.fromkeys((Rule.ATMOST, Rule.DISTINCT), (ResourceType.SIZE, ResourceType.ARRAY)),
}


def resolve(parsed: Filter, schema: Schema, aliases: Optional[Mapping[str, str]] = None) -> Tuple[Alternative, ...]:
    """Check a parsed filter against the site's resources, and return its alternatives as typed conditions.

    `aliases` must have passed `aliases_used`, which finds those that refer to themselves.
    """
    typer = Typer(attr.evolve(schema, aliases=aliases or {}) if aliases or schema.aliases else schema)
    return tuple(_Resolver(typer).alternatives(parsed))


def _different(nodes: Sequence[Node]) -> Iterable[Node]:
    """Drop repeated operands, which could make a long filter slow. Among a few, looking costs more than it saves."""
    return dict.fromkeys(nodes) if len(nodes) > _FEW_OPERANDS else nodes


class _Resolver:
    def __init__(self, typer: Typer) -> None:
        self._typer = typer
        self._resolved_aliases: Dict[str, Condition] = {}

    def alternatives(self, parsed: Filter) -> Iterator[Alternative]:
        """An alias that stands alone may bring alternatives of its own."""
        for node in alternatives(parsed):
            alias = self._alias(node)
            if alias is None:
                yield self._alternative(node)
            else:
                yield from self.alternatives(alias)

    def _alias(self, node: Node) -> Optional[Filter]:
        text = self._typer.schema.aliases.get(node.text.lower()) if isinstance(node, Word) else None
        return None if text is None else parse(text)

    def _conjuncts(self, node: Node) -> List[Node]:
        if isinstance(node, Comparison):
            return [node]
        if isinstance(node, Both):
            return [each for operand in _different(node.operands) for each in self._conjuncts(operand)]
        alias = self._alias(node)
        if alias is not None and len(alternatives(alias)) == 1:
            return self._conjuncts(alternatives(alias)[0])
        return [node]

    def _alternative(self, node: Node) -> Alternative:
        conditions: List[Condition] = []
        named: Dict[str, Dict[Same, None]] = {"==": {}, "!=": {}}
        for part in self._conjuncts(node):
            same = self._same(part) if isinstance(part, Comparison) else None
            if same is None or not isinstance(part, Comparison):
                conditions.append(self._condition(part))
                continue
            named[part.operator][same] = None
            if part.operator == "==":
                conditions.append(IsSet(same.resource))
        condition = conditions[0] if len(conditions) == 1 else All(tuple(conditions))
        return Alternative(condition, tuple(named["=="]), tuple(named["!="]))

    def _same(self, node: Comparison) -> Optional[Same]:
        word = node.choices[0]
        rule = rule_of(word)
        if rule is None or node.operator not in ("==", "!=") or len(node.choices) > 1:
            return None
        subject = self._typer.subject(node.subject)
        if self._typer.is_a_value(subject, word):
            return None
        if not isinstance(subject, Resource):
            raise FilterError(f"pbs.{rule.value} needs a resource, not a ratio.", node.subject.span)
        if node.operator == "!=" and rule is not Rule.SAME:
            raise FilterError(f"pbs.{rule.value} takes ==. Only pbs.same also takes !=.", word.span)
        if subject.type in _UNSUITED.get(rule, ()):
            problem = f"'{subject.name}' is {DESCRIPTIONS[subject.type]}, which pbs.{rule.value} does not take."
            raise FilterError(problem, node.subject.span)
        group = word.text.lower()[len(f"pbs.{rule.value}.") :]
        if rule is not Rule.ATMOST:
            return Same(subject, group, rule)
        most, _, group = group.partition(".")
        if not most.isdigit() or len(most) > _MOST_DIGITS or not int(most):
            raise FilterError("pbs.atmost needs a number from 1 to 999, as in pbs.atmost.2.", word.span)
        return Same(subject, group, rule, int(most))

    def _condition(self, node: Node) -> Condition:
        if isinstance(node, Comparison):
            return self._typer.comparison(node)
        if isinstance(node, Word):
            return self._flag(node)
        if isinstance(node, Negation):
            return Not(self._condition(node.operand))
        operands = tuple(map(self._condition, _different(node.operands)))
        return All(operands) if isinstance(node, Both) else AnyOf(operands)

    def _flag(self, word: Word) -> Condition:
        alias = self._alias(word)
        if alias is None:
            return self._boolean(word)
        name = word.text.lower()
        if len(alternatives(alias)) > 1:
            problem = f"the alias '{name}' has an 'else', so it must stand alone. Give the rest as another node_filter."
            raise FilterError(problem, word.span)
        if name not in self._resolved_aliases:
            self._resolved_aliases[name] = self._condition(alternatives(alias)[0])
        return self._resolved_aliases[name]

    def _boolean(self, word: Word) -> Condition:
        if is_any(word):
            return All(())
        self._typer.schema.refuse_a_bare_value(word)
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
