"""Turning one comparison into a condition. The resource's type decides how the other side is read."""

import math
import re
from typing import Dict, List, Optional, Tuple, Union, cast

import attr

from . import conditions as c
from .arithmetic import read_product, starts_as_number
from .errors import Error, FilterError, closest, excerpt
from .patterns import read_pattern
from .schema import Schema, resource_name
from .syntax import MIRRORED, Comparison, Word
from .values import DESCRIPTIONS, Number, ResourceType, Value, read_number

_ANY = "pbs.any"
_RULES = {rule.value: rule for rule in c.Rule}
# PBS reads a bare number as bytes, but nobody who writes mem>=512 means that.
_SMALLEST_BARE_SIZE = 2**20
# No vnode has so much. A product beyond it, which may be infinite, counts as this.
_LARGEST = 1e200
_MOST_REMEMBERED = 512
# The usual values, which need no arithmetic and cannot be of the wrong type.
_WHOLE = {
    ResourceType.SIZE: re.compile("[0-9]{1,9}[kmgt]b"),
    **dict.fromkeys([ResourceType.LONG, ResourceType.FLOAT], re.compile("[0-9]{1,9}")),
}


def is_any(word: Word) -> bool:
    """Say whether the word is `pbs.any`, in any case."""
    return word.text.lower() == _ANY


def rule_of(word: Word) -> Optional[c.Rule]:
    """Return the rule that a word such as `pbs.same` or `pbs.atmost.2` names, or None for any other word."""
    if "." not in word.text:
        return None
    pieces = word.text.lower().split(".", 2)
    return _RULES.get(pieces[1]) if pieces[0] == "pbs" and len(pieces) > 1 else None


@attr.frozen
class Typer:
    """Turns comparisons as they were written into typed conditions on the resources of a `schema`."""

    schema: Schema

    def comparison(self, node: Comparison) -> c.Condition:
        """Give the condition for a comparison. Many filters have the same ones, so the schema remembers some."""
        if len(node.choices) > 1:
            return self._typed(node)
        typed = self.schema.typed
        texts = (node.subject.text, node.operator, node.choices[0].text)
        condition = typed.get(texts)
        if condition is None:
            if len(typed) >= _MOST_REMEMBERED:
                typed.clear()
            condition = typed[texts] = self._typed(node)
        return condition

    def _typed(self, node: Comparison) -> c.Condition:
        if starts_as_number(node.subject) and len(node.choices) == 1 and not starts_as_number(node.choices[0]):
            node = Comparison(node.choices[0], MIRRORED[node.operator], (node.subject,))
        subject = self.subject(node.subject)
        if node.operator not in ("==", "!="):
            return self._ordering(node, subject)
        condition = _merged([self._equality(node.subject, subject, word) for word in node.choices])
        return c.Not(condition) if node.operator == "!=" else condition

    def subject(self, word: Word) -> Union[c.Resource, c.Product]:
        """Read the left side of a comparison, which is a resource or a ratio that has one."""
        resource = None if starts_as_number(word) else self.schema.find(resource_name(word))
        if resource:
            return resource
        product = read_product(word, self.schema)
        if not product.resources:
            raise FilterError("a comparison needs a resource, as in ncpus>=16.", word.span)
        return product

    def _ordering(self, node: Comparison, subject: Union[c.Resource, c.Product]) -> c.Condition:
        word = node.choices[0]
        if len(node.choices) > 1 or is_any(word) or rule_of(word):
            raise FilterError(f"'{node.operator}' needs one plain value. Use == or != here.", node.choices[-1].span)
        if isinstance(subject, c.Product) or subject.type.numeric:
            measured, bound = self._numeric(node.subject, subject, word)
            return c.Ordered(measured, node.operator, bound)
        if subject.type is not ResourceType.STRING:
            problem = f"'{subject.name}' is {DESCRIPTIONS[subject.type]}, which has no order. Use == or !=."
            raise FilterError(problem, node.subject.span)
        if "*" in word.text:
            raise FilterError("a pattern has no order. Use == or != with it.", word.span)
        text = str(subject.read(word.text))
        if subject.name in c.NAMING_RESOURCES:
            naming, text = self.schema.names(subject.name).for_order(text)
            subject = attr.evolve(subject, naming=naming)
        return c.Ordered(subject, node.operator, text)

    def _equality(self, name: Word, subject: Union[c.Resource, c.Product], word: Word) -> c.Condition:
        rule = rule_of(word)
        if rule and not self.is_a_value(subject, word):
            example = "pbs.atmost.2" if rule is c.Rule.ATMOST else f"pbs.{rule.value}"
            problem = f"pbs.{rule.value} can only be ANDed at the top level, as in model=={example} and ncpus>=16."
            raise FilterError(problem, word.span)
        if is_any(word):
            if isinstance(subject, c.Product):
                raise FilterError("pbs.any needs a resource, not a ratio.", name.span)
            return c.IsSet(subject)
        if isinstance(subject, c.Product) or subject.type.numeric:
            measured, value = self._numeric(name, subject, word)
            return c.Equals(measured, (value,))
        try:
            return self._textual(subject, word.text)
        except Error as error:
            raise FilterError(f"{error}.", word.span) from None

    def is_a_value(self, subject: Union[c.Resource, c.Product], word: Word) -> bool:
        """Say whether a word such as `pbs.highest` is a value that some vnode has, and so means itself.

        `pbs.same` always means the rule.
        """
        if rule_of(word) is c.Rule.SAME or not isinstance(subject, c.Resource) or subject.type.numeric:
            return False
        return self.schema.exists(subject, word.text)

    def _textual(self, resource: c.Resource, text: str) -> c.Condition:
        if resource.type is ResourceType.BOOLEAN:
            return c.Equals(resource, (resource.read(text),))
        if text.lower().startswith("pbs.") and not self.schema.exists(resource, text):
            meant = closest(text[len("pbs.") :], ("same", "highest", "lowest", "distinct", "atmost.2")) or "same"
            raise Error(f"unknown word '{excerpt(text)}'. Write pbs.{meant} or pbs.any")
        if resource.name in c.NAMING_RESOURCES:
            naming, text = self.schema.names(resource.name).for_equality(str(resource.read(text)))
            resource = attr.evolve(resource, naming=naming)
        ranges = resource.name in c.NAMING_RESOURCES and "[" in text and not self.schema.exists(resource, text)
        if ranges or "*" in text:
            return c.Matches(resource, read_pattern(text, ranges))
        return c.Equals(resource, (text,))

    def _numeric(self, name: Word, subject: Union[c.Resource, c.Product], word: Word) -> Tuple[c.Subject, Number]:
        if isinstance(subject, c.Resource) and _WHOLE[subject.type].fullmatch(word.text):
            return subject, cast(int, subject.read(word.text))
        left = read_product(name, self.schema)
        right = self._right_side(name, left, word)
        lone = left.lone
        if right.resources:
            return c.Ratio(left, right), 0
        (value,) = right.values(lambda _: (), 1)
        if math.isnan(value):
            raise FilterError("this divides by zero.", word.span)
        value = max(-_LARGEST, min(value, _LARGEST))
        if not isinstance(lone, c.Resource):
            return c.Ratio(left), value
        if lone.type is ResourceType.LONG and not value.is_integer():
            raise FilterError(f"'{lone.name}' is a whole number, and '{excerpt(word.text)}' is not.", word.span)
        # A lone literal is kept as it is: a float cannot hold every 64-bit number.
        literal = right.lone
        return lone, literal if isinstance(literal, int) else value

    def _right_side(self, name: Word, left: c.Product, word: Word) -> c.Product:
        wanted = "a size, such as 64gb" if left.dimension == 1 else "a number, such as 16"
        unfit = FilterError(f"'{excerpt(name.text)}' is {wanted}, and '{excerpt(word.text)}' is not.", word.span)
        is_arithmetic = starts_as_number(word) or "*" in word.text or "/" in word.text
        if not is_arithmetic and not self.schema.knows(resource_name(word)):
            raise unfit
        right = read_product(word, self.schema)
        bare = read_number(word.text)
        if left.dimension == 1 and bare is not None and 0 < bare < _SMALLEST_BARE_SIZE:
            raise FilterError(f"a size needs its unit. Write {word.text}gb, or {word.text}b for bytes.", word.span)
        is_bytes = left.dimension == 1 and bare is not None
        if left.dimension == right.dimension or is_bytes or bare == 0:
            return right
        if left.dimension not in (0, 1):
            raise FilterError("this ratio is neither a size nor a plain number. Write it like mem/ncpus.", name.span)
        raise unfit


def _merged(conditions: List[c.Condition]) -> c.Condition:
    """Join conditions with `or`. Plain values of one subject become one test, so that a long list is one look-up."""
    if len(conditions) == 1:
        return conditions[0]
    values: Dict[c.Subject, List[Value]] = {}
    others: List[c.Condition] = []
    for condition in conditions:
        if isinstance(condition, c.Equals):
            values.setdefault(condition.subject, []).extend(condition.choices)
        else:
            others.append(condition)
    lists = [c.Equals(subject, tuple(dict.fromkeys(own))) for subject, own in values.items()]
    return c.any_of([*lists, *others])
