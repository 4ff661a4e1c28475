"""Following the site's runjob hooks, which it may add or remove at any time."""

from pathlib import Path

from pbs_hooks.names import DEFAULT_PARTITION, GUARD_HOOK, GUARD_IS_ALONE, WAITING_SCHEDULERS
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects, read_listing
from pbs_hooks.server.run_wait import RUN_WAIT, run_wait_commands
from pbs_hooks.server.schedulers import list_schedulers, sched_configs
from pbs_hooks.state.files import identity
from pbs_hooks.state.folder import State

from .lifetime import HOOKS_FOLDER


class OtherHooks:
    """Keeps each scheduler waiting for starts just when it would without us, and tells the guard how things stand."""

    def __init__(self, commands: Commands, state: State) -> None:
        self._commands = commands
        self._state = state
        self._followed = ""
        self._waiting_schedulers = ""

    def follow(self, schedulers: Objects) -> bool:
        """Says whether a scheduler was changed. It asks the server only if a hook or a scheduler has changed."""
        folder = self._commands.home / HOOKS_FOLDER
        files = sorted(folder.glob("*.HK"))
        settings = [[each.get(key) for key in (RUN_WAIT, "partition", "sched_priv")] for each in schedulers.values()]
        seen = repr([files, [identity(path) for path in files], list(schedulers), settings])
        is_changed = seen != self._followed and self._set_run_waits()
        self._followed = seen
        self._state.update(WAITING_SCHEDULERS, self._waiting_schedulers)
        self._state.update(GUARD_IS_ALONE, _alone_since(folder))
        return is_changed

    def _set_run_waits(self) -> bool:
        hooks = read_listing(self._commands.qmgr(["list hook"]))
        schedulers = list_schedulers(self._commands)
        has_guard = hooks.get(GUARD_HOOK, {}).get("enabled") == "true"
        # Without the guard it makes no difference, and an install that is under way sets them itself.
        lines = list(run_wait_commands(schedulers, hooks, with_guard=True)) if has_guard else []
        if lines:
            # The guard must never take a scheduler to be waiting that no longer is.
            self._state.take(WAITING_SCHEDULERS)
            self._commands.qmgr(lines)
            schedulers = list_schedulers(self._commands)
        self._waiting_schedulers = self._listed(schedulers)
        return bool(lines)

    def _listed(self, schedulers: Objects) -> str:
        """Those that wait to hear whether a job has started, each with its lock file, for `hook/refusal.py`."""
        configs = sched_configs(schedulers, self._commands.home)
        return "".join(
            f"{attributes.get('partition', DEFAULT_PARTITION)} {configs[name].with_name('sched.lock')}\n"
            for name, attributes in schedulers.items()
            if attributes.get(RUN_WAIT) != "none" and ("partition" in attributes or name == "default")
        )


def _alone_since(folder: Path) -> str:
    """When PBS's folder of hooks last changed, if the guard is the only runjob hook in it. Otherwise it gives "".

    This reads PBS's files, as `list hook` leaves out the hooks that are built in.
    """
    try:
        changed_at = folder.stat().st_mtime_ns
        others = [path.read_text() for path in folder.glob("*.HK") if path.stem != GUARD_HOOK]
    except FileNotFoundError:
        return ""  # A hook is being deleted, and that wakes the period again.
    has_company = any("runjob" in text and "enabled=false" not in text.split() for text in others)
    return "" if has_company else str(changed_at)
