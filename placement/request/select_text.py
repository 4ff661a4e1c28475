"""Splitting the text of a select. `bundle` pastes this into the server's launcher and ships it to execution hosts.

So it imports nothing. It knows no quotes and refuses nothing: `select.py` is the parser for what users write.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Set, Tuple


def split_select(text: str) -> "List[Tuple[str, Dict[str, str]]]":
    """Return each chunk specification's count, as text, and its resources, with lower-case names and bare values."""
    chunks = []
    for specification in text.split("+"):
        count = "1"
        resources = {}
        for field in specification.replace("(", ":").split(":"):
            key, _, value = field.partition("=")
            if key.strip().isdigit():
                count = key.strip()
            else:
                resources[key.strip().lower()] = value.strip("\"') ")
        chunks.append((count, resources))
    return chunks


def keys_in(text: str) -> "Set[str]":
    """Return the keys in a select. It never misses one, but may add some from inside quotes."""
    return {key for _, resources in split_select(text) for key in resources}
