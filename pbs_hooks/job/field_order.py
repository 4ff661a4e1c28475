"""Keeping the fields of a select in their order when we write it again."""

from typing import List, Sequence

import attr

from placement.request.select import Chunk


def in_order_of(chunks: Sequence[Chunk], earlier: Sequence[Chunk]) -> List[Chunk]:
    """Sort the fields of each chunk as they stood in the `earlier` select. Those that are new come last.

    Chunks pair up by position. If their number has changed, each follows the earlier chunk that is most like it.
    """
    if not earlier:
        return list(chunks)
    if len(chunks) == len(earlier):
        return [_sorted_like(chunk, model) for chunk, model in zip(chunks, earlier)]
    models = list({_keys(each): each for each in earlier}.values())
    return [_sorted_like(chunk, _most_like(chunk, models)) for chunk in chunks]


def _keys(chunk: Chunk) -> Sequence[str]:
    return tuple(field.key for field in chunk.fields)


def _most_like(chunk: Chunk, models: Sequence[Chunk]) -> Chunk:
    keys = set(_keys(chunk))
    return min(models, key=lambda model: len(keys.symmetric_difference(_keys(model))))


def _sorted_like(chunk: Chunk, model: Chunk) -> Chunk:
    positions = {key: position for position, key in enumerate(_keys(model))}
    fields = sorted(chunk.fields, key=lambda field: positions.get(field.key, len(model.fields)))
    return attr.evolve(chunk, fields=tuple(fields))
