"""What a queue means for placing its jobs."""

from typing import Container, Dict, Iterable, NamedTuple, Optional, Sequence, Tuple

import attr

from placement.request.select import FILTER_KEYS, Chunk, unquoted
from placement.vnodes.bitset import VnodeSet
from placement.vnodes.table import Column


class Limit(NamedTuple):
    """On several jobs together in a `queue`, or with none on the server. `whose` is as in `u:alice` or `o:PBS_ALL`.

    It is set by PBS's `attribute`. Unless it `is_firm`, it may not hold for the job at hand, or not for long.
    """

    queue: str
    resource: str
    whose: str
    amount: float
    attribute: str = "max_run_res"
    is_firm: bool = True


def _texts(texts: Iterable[str]) -> Tuple[str, ...]:
    return tuple(texts)


@attr.frozen
class Queue:
    """A queue, with what it means for placing its jobs.

    `vnodes` are those that it can use, or for one with `routes` those that its destinations can.

    `defaults`, `most` and `least` are job-wide resources. They and `default_chunk` include the server's. `groups` has
    the resources of `node_group_key`. A `reserved` queue's vnodes look busy from outside, and `shares` has what it
    holds of each. `users` and `user_groups` are its access lists, or None where it has none in force.

    `limits` are on what runs, and `queued_limits` on what it lets in. `types` is for the site's resources in `most` and
    `least` that are no numbers. A reservation `begins` at a time.

    `required` has the filters that the site's config adds to every job of the queue, and that no request lifts.
    `offers` has each string and boolean in the `resources_available` of the server and of the queue, as the queue's
    name or "", the resource, its type and its value.
    """

    vnodes: VnodeSet
    default_chunk: Dict[str, str] = attr.Factory(dict)
    name: str = ""
    defaults: Dict[str, str] = attr.Factory(dict)
    most: Dict[str, str] = attr.Factory(dict)
    least: Dict[str, str] = attr.Factory(dict)
    groups: Sequence[str] = ()
    routes: Sequence[str] = ()
    enabled: bool = True
    reserved: bool = False
    shares: Dict[str, Column] = attr.Factory(dict)
    priority: int = 0
    limits: Sequence[Limit] = ()
    users: Optional[Sequence[str]] = None
    user_groups: Optional[Sequence[str]] = None
    from_route_only: bool = False
    queued_limits: Sequence[Limit] = ()
    types: Dict[str, str] = attr.Factory(dict)
    started: bool = True
    begins: int = 0
    required: Tuple[str, ...] = attr.field(default=(), converter=_texts)
    offers: Sequence[Sequence[str]] = ()

    def default_filters(self, given: Container[str] = ()) -> Tuple[str, ...]:
        """What PBS adds to a job that has `given` these job-wide resources itself."""
        return tuple(unquoted(self.defaults[key]) for key in FILTER_KEYS if self.defaults.get(key) and key not in given)

    def site_filters(self, given: Container[str] = ()) -> Tuple[str, ...]:
        """All the filters that the site adds to a job here: the `default_filters`, and then the `required` ones."""
        return (*self.default_filters(given), *self.required)

    @property
    def default_place(self) -> str:
        """The `place` that PBS gives a job which has a select and no place of its own."""
        return self.defaults.get("place", "free")

    def filled(self, chunk: Chunk) -> Chunk:
        """The chunk as the scheduler will see it."""
        return chunk.with_values({key: text for key, text in self.default_chunk.items() if chunk.get(key) is None})
