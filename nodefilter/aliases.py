"""Site aliases: names that stand for a filter."""

from typing import Dict, Iterable, Mapping, Tuple

from .errors import Error
from .parser import parse
from .syntax import Filter, alternatives, bare_names

MAX_ALIAS_DEPTH = 4


def aliases_used(filters: Iterable[Filter], aliases: Mapping[str, str], _path: Tuple[str, ...] = ()) -> Dict[str, str]:
    """Return those of the site's `aliases` that the filters name, directly or through another alias.

    Raises `Error` if one of them is defined by itself, or if they nest too deep.

    >>> aliases_used([parse("new or bigmem")], {"new": "model==bro", "old": "model==san"})
    {'new': 'model==bro'}
    """
    nodes = [node for parsed in filters for node in alternatives(parsed)]
    names = {word.text.lower() for node in nodes for word in bare_names(node)} if aliases else set()
    used = {}
    for name in sorted(names.intersection(aliases)):
        path = (*_path, name)
        if name in _path:
            raise Error(f"the alias '{name}' is defined by itself: {' -> '.join(path)}.")
        if len(path) > MAX_ALIAS_DEPTH:
            raise Error(f"aliases may nest at most {MAX_ALIAS_DEPTH} deep: {' -> '.join(path)}.")
        used[name] = aliases[name]
        used.update(aliases_used([parse(aliases[name])], aliases, path))
    return used
