"""Reading and writing `place`."""

from typing import Tuple

import attr

WORDS = ("free", "pack", "scatter", "vscatter", "excl", "exclhost", "shared", "group")
_ARRANGEMENTS = ("pack", "scatter", "vscatter")
SHARING = ("excl", "exclhost", "shared")


@attr.frozen
class Place:
    """A job's `place`, parsed. `unknown` has the words in it that PBS would refuse.

    Whether the scheduler `heeds_no_multinode_jobs` on vnodes depends on the cluster too, so a `Context` sets that.
    """

    arrangement: str = "free"
    is_exclusive: bool = False
    groups: Tuple[str, ...] = ()
    unknown: Tuple[str, ...] = ()
    sharing: str = ""
    heeds_no_multinode_jobs: bool = attr.field(default=False, eq=False)

    @property
    def is_scattered(self) -> bool:
        """Whether chunks go one to a host or one to a vnode."""
        return self.arrangement in ("scatter", "vscatter")


FREE = Place()


def parse_place(text: str) -> Place:
    """Read a value of `place`. It refuses nothing: a word that PBS would refuse goes into `unknown`.

    >>> place = parse_place("scatter:excl:group=switch")
    >>> place.arrangement, place.is_exclusive, place.groups
    ('scatter', True, ('switch',))
    """
    words = [word for word in text.lower().replace(" ", "").split(":") if word]
    arrangements = [word for word in words if word in _ARRANGEMENTS]
    pairs = [word.partition("=") for word in words]
    return Place(
        arrangement=arrangements[0] if arrangements else "free",
        is_exclusive="excl" in words or "exclhost" in words,
        groups=tuple(value for key, _, value in pairs if key == "group"),
        unknown=tuple(word for word, (key, _, _) in zip(words, pairs) if key not in WORDS),
        sharing=next((word for word in words if word in SHARING), ""),
    )


def with_group(text: str, group: str) -> str:
    """Return a value of `place` with this group instead of any that it has.

    >>> with_group("group=rack:scatter", "switch")
    'scatter:group=switch'
    """
    words = [word for word in text.split(":") if word and not parse_place(word).groups]
    return ":".join([*words, f"group={group}"])
