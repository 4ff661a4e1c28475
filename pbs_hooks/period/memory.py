"""What one child of the periodic hook hands on to the next. If it is lost, the jobs and vnodes give it again."""

import json
from typing import Any, Dict

import attr

from pbs_hooks.state.files import DAMAGE
from pbs_hooks.state.folder import State
from pbs_hooks.state.snapshot import derived_data, dump, read_chunk_filter, read_derived
from placement.capacity.derived import DerivedGroup
from placement.marks.pool import Mark
from placement.marks.tags import Tag
from placement.vnodes.kinds import Kind

_FILE = "memory.1"


@attr.frozen
class Memory:
    """What each mark, tag and derived group stands for, and the `problems` of jobs and vnodes that were logged."""

    marks: Dict[str, Mark] = attr.Factory(dict)
    tags: Dict[str, Tag] = attr.Factory(dict)
    problems: Dict[str, str] = attr.Factory(dict)
    derived: Dict[str, DerivedGroup] = attr.Factory(dict)

    @classmethod
    def read(cls, state: State) -> "Memory":
        try:
            data = json.loads(state.read(_FILE))
            marks = {name: _read_mark(**each) for name, each in data["marks"].items()}
            tags = {name: Tag(read_chunk_filter(each), idle_since) for name, (each, idle_since) in data["tags"].items()}
            return cls(marks, tags, dict(data["problems"]), read_derived(data["derived"]))
        except DAMAGE:
            return cls()

    def save(self, state: State) -> None:
        marks = {name: attr.asdict(mark) for name, mark in self.marks.items()}
        tags = {name: attr.astuple(tag) for name, tag in self.tags.items()}
        derived = derived_data(self.derived)
        state.update(_FILE, dump({"marks": marks, "tags": tags, "problems": self.problems, "derived": derived}))


def _read_mark(meaning: Any, **rest: Any) -> Mark:
    if isinstance(meaning, dict):
        return Mark(Kind(tuple(map(tuple, meaning["values"]))), **rest)
    return Mark(tuple(meaning), **rest)
