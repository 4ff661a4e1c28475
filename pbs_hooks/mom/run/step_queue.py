"""Steps wait for slots in the order in which they asked. Only locks say who waits and who runs, so nothing goes stale.

| In the folder | What it is                                                                                    |
| `queue`       | A byte for each step that has asked. A step locks its own until it has slots                  |
| `ID.slots`    | The slots of a step. It is locked while any process of the step, on any host, may still run   |
| `freed`       | A pipe by which a step that ends wakes the one whose turn it is                               |
"""

import fcntl
import marshal
import os
import select
from typing import Callable, List, Optional

from .slots import Block, SlotsByHost, slots_by_host

# A step that is killed wakes nobody.
_LOOK_AGAIN_AFTER = 0.25


class Turn:
    """One step's place in the queue, and then its hold on its slots, which its helpers inherit with `lock`."""

    def __init__(self, folder: str, step: str) -> None:
        self._folder = folder
        self._path = f"{folder}/{step}.slots"
        self.lock = -1

    def take_slots(self, choose: Callable[[SlotsByHost], Optional[List[Block]]]) -> List[Block]:
        """Wait for all earlier steps to start, and then until `choose` finds room beside the slots that are taken."""
        os.makedirs(self._folder, exist_ok=True)
        queue = os.open(f"{self._folder}/queue", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            os.write(queue, b".")
            earlier_steps = os.lseek(queue, 0, os.SEEK_CUR) - 1
            fcntl.lockf(queue, fcntl.LOCK_EX, 1, earlier_steps)
            if earlier_steps:
                fcntl.lockf(queue, fcntl.LOCK_SH, earlier_steps, 0)
            blocks = choose(self._taken()) or self._wait_for_room(choose)
            self.lock = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(self.lock, fcntl.LOCK_EX)
            with open(self.lock, "wb", closefd=False) as file:
                marshal.dump(slots_by_host(blocks), file)
            return blocks
        finally:
            os.close(queue)

    def _wait_for_room(self, choose: Callable[[SlotsByHost], Optional[List[Block]]]) -> List[Block]:
        if not os.path.exists(f"{self._folder}/freed"):
            os.mkfifo(f"{self._folder}/freed", 0o600)
        freed = os.open(f"{self._folder}/freed", os.O_RDWR)
        try:
            while True:
                blocks = choose(self._taken())
                if blocks:
                    return blocks
                if select.select([freed], [], [], _LOOK_AGAIN_AFTER)[0]:
                    os.read(freed, 4096)
        finally:
            os.close(freed)

    def _taken(self) -> SlotsByHost:
        taken: SlotsByHost = {}
        for name in os.listdir(self._folder):
            if name.endswith(".slots"):
                for host, slots in _slots_held_by(f"{self._folder}/{name}").items():
                    taken.setdefault(host, set()).update(slots)
        return taken

    def give_back(self) -> None:
        """Free the slots at once, though a helper may still be on its way out."""
        fcntl.flock(self.lock, fcntl.LOCK_UN)
        try:
            freed = os.open(f"{self._folder}/freed", os.O_WRONLY | os.O_NONBLOCK)
            os.write(freed, b".")
            os.close(freed)
        except OSError:
            pass  # No step waits.


def _slots_held_by(path: str) -> SlotsByHost:
    """Read a step's slots. If the step has ended it holds none, and its file is removed."""
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            slots: SlotsByHost = marshal.loads(file.read())
            return slots
    os.unlink(path)
    return {}
