"""How long the child of a periodic hook goes on. The writer hook uses this too, so it loads no library.

Starting a child takes PBS seconds at a large site, so ours stay and wait. But PBS leaves a child running when its hook
is changed or deleted, or when the server dies. So the child has to look for that itself.
"""

import os
import time
from pathlib import Path
from typing import List, Optional

from pbs_hooks.state.files import Identity, identity

from .parent import is_orphan

# PBS's own folder, where it keeps each hook's script, config and attributes.
HOOKS_FOLDER = "server_priv/hooks"
# A child is a copy of the server, and comes to hold as much memory. Its hook's alarm must be longer than this.
LIFE_SECONDS = 1800
POLL_SECONDS = 0.05
# After this long without a change in the state folder, a pause lasts several polls, unless there is one.
_QUIET_SECONDS = 2
_POLLS_WHEN_QUIET = 6


class Lifetime:
    """The life of a periodic hook's child. It is over when its time is up, its hook changes or its server dies."""

    def __init__(self, home: Path, hook: str, state_folder: Path) -> None:
        self._state_folder = state_folder
        self._last_seen = identity(state_folder)
        self._changed_at = time.time()
        self._files = [home / HOOKS_FOLDER / (hook + suffix) for suffix in (".PY", ".CF", ".HK")]
        self._at_start = self._identities()
        self._server = os.getppid()
        self._end = time.time() + LIFE_SECONDS
        if is_orphan() or not self._is_enabled():
            self._end = 0

    def is_over(self) -> bool:
        return time.time() >= self._end or os.getppid() != self._server or self._identities() != self._at_start

    def pause(self) -> bool:
        """Waits a moment, and says whether to go on."""
        for _ in range(_POLLS_WHEN_QUIET):
            time.sleep(POLL_SECONDS)
            if not self._is_quiet():
                break
        return not self.is_over()

    def _is_quiet(self) -> bool:
        """Whatever wakes a child makes or renames a file there. One look is all that an idle server should pay for."""
        seen = identity(self._state_folder)
        if seen != self._last_seen:
            self._last_seen = seen
            self._changed_at = time.time()
        return time.time() - self._changed_at > _QUIET_SECONDS

    def _identities(self) -> List[Optional[Identity]]:
        return [identity(path) for path in self._files]

    def _is_enabled(self) -> bool:
        """The hook may have been switched off or deleted while PBS was starting this child."""
        try:
            return "enabled=false" not in self._files[-1].read_text().split()
        except OSError:
            return False
