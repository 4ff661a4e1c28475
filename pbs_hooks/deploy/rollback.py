"""Putting back what an install has changed, if it fails half way."""

import contextlib
import shutil
from pathlib import Path
from typing import Dict, Iterator

import attr

from nodefilter import Error
from pbs_hooks.names import HOOKS, RESOURCES, SITE_KEY, STATE_FOLDER
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.period.lock import await_period
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.server.schedulers import list_schedulers, sched_configs

from . import steps
from .mom_hooks import MOM_HOOKS
from .steps import list_hooks, list_resources, reload_command, replace_file
from .uninstall import dependent_jobs

_CONTENT_TYPES = {".CF": "application/x-config", ".PY": "application/x-python"}
_SET_BY_INSTALL = ("event", "user", "alarm", "order", "freq", "enabled")


@attr.frozen
class Before:
    """Our hooks and resources as they were. `files` has the hooks' scripts and configs, and each sched_config."""

    commands: Commands
    hooks: Objects
    resources: Objects
    files: Dict[Path, bytes]

    @classmethod
    def read(cls, commands: Commands) -> "Before":
        hooks = {name: each for name, each in list_hooks(commands).items() if name in HOOKS or name in MOM_HOOKS}
        paths = [commands.home / HOOKS_FOLDER / (name + suffix) for name in hooks for suffix in _CONTENT_TYPES]
        paths += sched_configs(list_schedulers(commands), commands.home).values()
        files = {path: path.read_bytes() for path in paths if path.is_file()}
        return cls(commands, hooks, list_resources(commands), files)

    def restore(self, scratch: Path) -> None:
        """Raises `Error` if it cannot."""
        commands = self.commands
        if not self.hooks and dependent_jobs(commands):
            raise Error("jobs with a filter have been accepted meanwhile, and need the guard.")
        commands.qmgr(list(self._hook_commands(scratch)))
        if not self.hooks:
            await_period(commands.home, steps.pause)
            shutil.rmtree(str(commands.home / STATE_FOLDER), ignore_errors=True)
        schedulers = list_schedulers(commands)
        for name, path in sched_configs(schedulers, commands.home).items():
            if path in self.files and path.read_bytes() != self.files[path]:
                replace_file(path, self.files[path])
                commands.qmgr([reload_command(name, schedulers)])
        if SITE_KEY not in self.resources:
            with contextlib.suppress(Error):  # The resource may not have been made.
                commands.qmgr([f"unset server resources_available.{SITE_KEY}"])
        commands.qmgr(list(self._resource_commands()))

    def _hook_commands(self, scratch: Path) -> Iterator[str]:
        present = list_hooks(self.commands)
        for name in reversed([*MOM_HOOKS, *HOOKS]):
            if name in present and name not in self.hooks:
                yield f"delete hook {name}"
        for name, attributes in self.hooks.items():
            if name not in present:
                yield f"create hook {name} enabled=false"
            for suffix, content_type in _CONTENT_TYPES.items():
                content = self.files.get(self.commands.home / HOOKS_FOLDER / (name + suffix))
                if content is not None:
                    copy = scratch / f"{name}{suffix}.txt"
                    copy.write_bytes(content)
                    yield f"import hook {name} {content_type} default {copy}"
            for key in _SET_BY_INSTALL:
                if key in attributes and present.get(name, {}).get(key) != attributes[key]:
                    yield f'set hook {name} {key} = "{attributes[key]}"'

    def _resource_commands(self) -> Iterator[str]:
        for name, attributes in list_resources(self.commands).items():
            if name not in RESOURCES:
                continue
            if name not in self.resources:
                yield f"delete resource {name}"
            elif attributes.get("flag") != self.resources[name].get("flag"):
                yield f'set resource {name} flag = "{self.resources[name].get("flag", "")}"'
