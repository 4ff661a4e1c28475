"""Keeping the guard from making a scheduler wait for each start.

With PBS's default `job_run_wait`, a scheduler waits as soon as any runjob hook is enabled. It then hears of a subjob
that fails to start, and tries that one, and no other job, for the rest of its cycle.
"""

from typing import Iterator

from pbs_hooks.names import HOOKS

from .pbsnodes import list_items
from .qmgr import Objects

RUN_WAIT = "job_run_wait"
PBS_DEFAULT = "runjob_hook"
# An empty hook with this and a scheduler's name says that its `none` is ours. Unlike a file, qmgr can make one.
_RECORD = "nodefilter_run_wait_"


def sites_hooks(hooks: Objects, *events: str) -> Objects:
    """The enabled hooks that are not ours, and that run for any of these events."""
    enabled = {name: hook for name, hook in hooks.items() if name not in HOOKS and hook.get("enabled") == "true"}
    return {name: hook for name, hook in enabled.items() if set(events) & set(list_items(hook.get("event", "")))}


def run_wait_commands(schedulers: Objects, hooks: Objects, with_guard: bool) -> Iterator[str]:
    """The qmgr commands after which each scheduler waits just when it would without nodefilter."""
    only_we_would = with_guard and not sites_hooks(hooks, "runjob")
    records = {name for name in hooks if name.startswith(_RECORD)}
    for name, scheduler in schedulers.items():
        record = _RECORD + name
        is_ours = record in records and scheduler.get(RUN_WAIT) == "none"
        if only_we_would and scheduler.get(RUN_WAIT) == PBS_DEFAULT:
            if record not in records:
                yield f"create hook {record} enabled=false"
            yield f"set sched {name} {RUN_WAIT} = none"
            records.discard(record)
        elif only_we_would and is_ours:
            records.discard(record)
        elif is_ours:
            yield f"set sched {name} {RUN_WAIT} = {PBS_DEFAULT}"
    yield from (f"delete hook {record}" for record in sorted(records))
