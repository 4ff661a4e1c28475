"""What one child of the periodic hook hands on to the next. If it is lost, the jobs and vnodes give it again."""

import json
from typing import Dict, Sequence

import attr

from pbs_hooks.state.files import DAMAGE
from pbs_hooks.state.folder import State
from pbs_hooks.state.snapshot import derived_data, dump, read_derived
from placement.capacity.derived import DerivedGroup

_FILE = "memory.2"


@attr.frozen
class Memory:
    """What the periods remember between one child of the periodic hook and the next.

    `idle_since` has, for each tag that jobs have named, the time since which none has, or 0 while one does. It also has
    the `problems` that were logged, what each derived group stands for, and the ids of the jobs that are `over_limit`,
    which wait for their turn to get a tag.
    """

    idle_since: Dict[str, int] = attr.Factory(dict)
    problems: Dict[str, str] = attr.Factory(dict)
    derived: Dict[str, DerivedGroup] = attr.Factory(dict)
    over_limit: Sequence[str] = ()

    @classmethod
    def read(cls, state: State) -> "Memory":
        """Read it from the state folder. A damaged file gives an empty memory."""
        try:
            idle_since, problems, derived, *over_limit = json.loads(state.read(_FILE))
            return cls(dict(idle_since), dict(problems), read_derived(derived), over_limit)
        except DAMAGE:
            return cls()

    def save(self, state: State) -> None:
        """Write it to the state folder."""
        state.update(_FILE, dump([self.idle_since, self.problems, derived_data(self.derived), *self.over_limit]))
