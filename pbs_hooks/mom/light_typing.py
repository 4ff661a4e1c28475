"""What the code on execution hosts gets when it imports `typing`.

The real module takes longer to import than a job's whole start may, and its `NamedTuple` compiles source for each
class. Annotations mean nothing at run time, so here every generic type is one object that ignores its subscript.
"""

from operator import itemgetter


class _AnyType:
    def __getitem__(self, _subscript: object) -> "_AnyType":
        return self


AbstractSet = Any = Callable = Collection = Dict = FrozenSet = Iterable = Iterator = List = _AnyType()
Mapping = NoReturn = Optional = Sequence = Set = Tuple = Union = _AnyType()


class NamedTuple(tuple):  # type: ignore[type-arg]
    """A tuple whose fields are the annotated names of its class, with `_replace` and defaults."""

    _fields: "tuple[str, ...]"
    _defaults: "dict[str, object]"

    def __init_subclass__(cls) -> None:
        cls._fields = tuple(cls.__annotations__)
        cls._defaults = {name: vars(cls)[name] for name in cls._fields if name in vars(cls)}
        for position, name in enumerate(cls._fields):
            setattr(cls, name, property(itemgetter(position)))

    def __new__(cls, *values: object, **named: object) -> "NamedTuple":
        missing = cls._fields[len(values) :]
        if missing:
            known = {**cls._defaults, **named}
            values += tuple(known[name] for name in missing)
        return super().__new__(cls, values)

    def _replace(self, **changes: object) -> "NamedTuple":
        return type(self)(*(changes.get(name, value) for name, value in zip(self._fields, self)))
