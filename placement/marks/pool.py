"""The pool of marks: what each stands for, and when one may be given another meaning."""

import collections
from typing import DefaultDict, Dict, Iterable, List, Mapping, Optional, Sequence, Set, Tuple, Union

import attr

from placement.vnodes.bitset import NO_VNODES, VnodeSet, count
from placement.vnodes.inventory import Inventory
from placement.vnodes.kinds import Kind

from .marking import Marking

# Every boolean that is defined costs the scheduler time, so there are few.
POOL = tuple(f"nf_m{number:02}" for number in range(1, 32))
# The rest is for excluded hosts.
_SHARE_FOR_KINDS = 2 / 3
# So many are kept free if they can be, as freeing one takes time.
_KEPT_FREE = 6
# The last free marks go only to users who have none.
_KEPT_FOR_OTHERS = 2
# A job that was given a mark just before that was withdrawn shows in the server within this time.
_WITHDRAWAL_SECONDS = 3


@attr.frozen
class Mark:
    """It stands for a kind, or for the vnodes with these names.

    New jobs may use it once it has been `written` to its vnodes, and until it is `withdrawn`.
    """

    meaning: Union[Kind, Tuple[str, ...]]
    written: bool = False
    idle_since: Optional[int] = None
    withdrawn: Optional[int] = None


class Pool:
    """`marks` has those of `names` that stand for something. `actual` is what the vnodes have now."""

    def __init__(self, names: Sequence[str], marks: Mapping[str, Mark], actual: Marking, inventory: Inventory) -> None:
        self._names = names
        self._actual = actual
        self._inventory = inventory
        self._users: DefaultDict[str, Set[str]] = collections.defaultdict(set)
        self._for_kinds: Set[str] = set()
        self._kinds_unmarked = 0
        self.marks: Dict[str, Mark] = {}
        self.members: Dict[str, VnodeSet] = {}
        for name in names:
            if name in marks:
                self._assign(name, marks[name])

    def use(self, names: Iterable[str], user: str) -> None:
        """A job or a reservation names these marks. If we do not know what one stands for, it stays where it is."""
        for name in names:
            if name in self._names and name not in self.marks:
                self._list(name, self._actual.marks.get(name, NO_VNODES))
            self._users[name].add(user)

    def mark_kinds(self) -> None:
        """Call it after `use` for every job, since it gives free marks a meaning."""
        kinds = self._inventory.kinds.worth_marking(int(len(self._names) * _SHARE_FOR_KINDS))
        existing = {vnodes: name for name, vnodes in self.members.items()}
        # A free mark may be on the right vnodes already, as after the state folder was lost.
        existing = {**{self._actual.marks.get(name, NO_VNODES): name for name in self._free()}, **existing}
        for vnodes in sorted(kinds, key=lambda vnodes: vnodes not in existing):
            name = existing.get(vnodes) or next(iter(self._free()), None)
            if name is None:
                self._kinds_unmarked += 1
                continue
            if name not in self.marks or not isinstance(self.marks[name].meaning, Kind):
                self._assign(name, Mark(kinds[vnodes]))
            self._for_kinds.add(name)

    def take(self, vnodes: VnodeSet, user: str) -> Optional[str]:
        """A free mark for these vnodes, if the user may have one."""
        free = self._free()
        has_one = any(user in self._users[name] for name in self.marks if name not in self._for_kinds)
        if len(free) <= (_KEPT_FOR_OTHERS if has_one else 0):
            return None
        self._list(free[0], vnodes)
        self._users[free[0]].add(user)
        return free[0]

    def widen(self, name: str, vnodes: VnodeSet) -> None:
        """For a reservation, whose select cannot be altered. Jobs that name the mark will get other terms."""
        self._list(name, self.members[name] | vnodes)

    def settle(self, now: int) -> None:
        """Call it last. It withdraws idle marks if few are free, and frees those that were withdrawn earlier."""
        for name, mark in list(self.marks.items()):
            written = mark.written or self.members[name] == self._actual.marks.get(name, NO_VNODES)
            if self._users[name] or name in self._for_kinds:
                self.marks[name] = Mark(mark.meaning, written)
            elif mark.withdrawn and now - mark.withdrawn >= _WITHDRAWAL_SECONDS:
                del self.marks[name], self.members[name]
            else:
                self.marks[name] = attr.evolve(mark, written=written, idle_since=mark.idle_since or now)
        idle = [name for name, mark in self.marks.items() if mark.idle_since]
        idle.sort(key=lambda name: (not self.marks[name].withdrawn, self.marks[name].idle_since))
        lacking = _KEPT_FREE + self._kinds_unmarked - len(self._free())
        for name in idle[: max(0, lacking)]:
            self.marks[name] = attr.evolve(self.marks[name], withdrawn=self.marks[name].withdrawn or now)

    def offered(self) -> Dict[str, VnodeSet]:
        """The marks for new jobs, on the vnodes that have them in fact."""
        names = [name for name, mark in self.marks.items() if mark.written and not mark.withdrawn]
        return {name: self._actual.marks.get(name, NO_VNODES) for name in names}

    def _free(self) -> List[str]:
        """Those that are left on the fewest vnodes first."""
        free = [name for name in self._names if name not in self.marks]
        return sorted(free, key=lambda name: count(self._actual.marks.get(name, NO_VNODES)))

    def _list(self, name: str, vnodes: VnodeSet) -> None:
        self._assign(name, Mark(tuple(self._inventory.named(vnodes))))

    def _assign(self, name: str, mark: Mark) -> None:
        self.marks[name] = mark
        if isinstance(mark.meaning, Kind):
            self.members[name] = self._inventory.kinds.vnodes(mark.meaning)
        else:
            self.members[name] = self._inventory.with_names(mark.meaning)


def fresh_marking(inventory: Inventory) -> Marking:
    """What the vnodes would have after a first install."""
    pool = Pool(POOL, {}, Marking(), inventory)
    pool.mark_kinds()
    return Marking(inventory.all, pool.members)
