"""What a queue means for placing its jobs."""

from typing import Dict, Tuple

import attr

from .select import Chunk


@attr.frozen
class Queue:
    """`vnodes` are those that it can use. The rest includes the server's defaults.

    `groups` has the resources of `node_group_key`. A `reserved` queue's vnodes look busy from outside.
    """

    vnodes: int
    default_chunk: Dict[str, str] = attr.Factory(dict)
    place: str = ""
    groups: Tuple[str, ...] = ()
    reserved: bool = False

    def filled(self, chunk: Chunk) -> Chunk:
        """The chunk as the scheduler will see it."""
        return chunk.with_values({key: text for key, text in self.default_chunk.items() if chunk.get(key) is None})

    def grouping(self, place: str) -> Tuple[str, ...]:
        """The resources on which the scheduler tries to keep a job to one value."""
        words = (word.partition("=") for word in place.lower().split(":"))
        return tuple(value for key, _, value in words if key == "group") or self.groups
