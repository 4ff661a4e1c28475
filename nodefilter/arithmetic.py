"""Reading the numeric side of a comparison, such as `ncpus`, `2gb` or `mem/ncpus`."""

import re
from typing import Iterator, List, Tuple

from .conditions import Factor, Product, Resource
from .errors import FilterError, Span, excerpt
from .schema import PER_CORE, Schema, resource_name
from .syntax import Word
from .values import DESCRIPTIONS, ResourceType, read_number, read_size

MAX_FACTORS = 8
_FACTORS = re.compile(r"(^|[*/])([^*/]*)")


def starts_as_number(word: Word) -> bool:
    """Say whether a word begins with a digit, after any sign or point, and so cannot be a resource's name."""
    return word.text.lstrip("+-.")[:1].isdigit()


def read_product(word: Word, schema: Schema) -> Product:
    """Read a word such as `mem/ncpus` as numbers, sizes and numeric resources that are multiplied and divided.

    Raises `FilterError` if any factor is something else.
    """
    sides: Tuple[List[Factor], List[Factor]] = ([], [])
    dimension = 0
    for divides, piece in _pieces(word):
        for inverted, factor, is_size in _read_piece(piece, schema):
            sides[divides != inverted].append(factor)
            dimension += -is_size if divides != inverted else is_size
    return Product(tuple(sides[0]), tuple(sides[1]), dimension)


def _pieces(word: Word) -> Iterator[Tuple[bool, Word]]:
    span = word.span
    verbatim = span.source[span.start : span.end] == word.text
    for number, found in enumerate(_FACTORS.finditer(word.text)):
        place = Span(span.source, span.start + found.start(2), span.start + found.end(2)) if verbatim else span
        if not found.group(2).strip():
            raise FilterError("* and / need a number or a resource on each side, as in mem/ncpus.", span)
        if number == MAX_FACTORS:
            raise FilterError(f"a ratio may have at most {MAX_FACTORS} factors.", span)
        yield found.group(1) == "/", Word(found.group(2).strip(), place)


def _read_piece(word: Word, schema: Schema) -> List[Tuple[bool, Factor, bool]]:
    """Return the factors of what stands between two operators, each as (is it a divisor, factor, is it a size)."""
    number = read_number(word.text)
    size = read_size(word.text)
    if number is not None:
        return [(False, number, False)]
    if size is not None:
        return [(False, size, True)]
    if starts_as_number(word):
        raise FilterError(f"'{excerpt(word.text)}' is not a number or a size. Write it like 16 or 64gb.", word.span)
    name = resource_name(word)
    resource = schema.find(name)
    if resource is None and name in PER_CORE:
        return [(False, Resource("mem", ResourceType.SIZE), True), (True, Resource("ncpus", ResourceType.LONG), False)]
    if resource is None and "+" in name:
        raise FilterError("only * and / can be used in a ratio.", word.span)
    if resource is None:
        raise schema.unknown(name, word)
    if not resource.type.numeric:
        raise FilterError(f"'{name}' is {DESCRIPTIONS[resource.type]}, and a number belongs here.", word.span)
    return [(False, resource, resource.type is ResourceType.SIZE)]
