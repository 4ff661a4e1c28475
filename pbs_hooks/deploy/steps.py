"""What installing and uninstalling share: a step, and the steps that edit the schedulers' configs."""

import functools
import os
import re
import shutil
import time
from pathlib import Path
from typing import Callable, Iterator, Optional, Set

import attr

from nodefilter import Error
from pbs_hooks.names import RESOURCES
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects, read_listing, read_server
from pbs_hooks.server.schedulers import list_schedulers, sched_configs
from placement.request.terms import READY_KEY, TAG_KEY, is_mark

_POLL_SECONDS = 0.2
# OpenPBS counts its releases as 22.05, and PBS Pro as 2022.1.
_OLDEST_YEAR = 22


@attr.frozen
class Step:
    """`run` may return a remark for the admin."""

    description: str
    run: Callable[[], Optional[str]]


def qmgr_step(commands: Commands, line: str) -> Step:
    return Step(f"qmgr: {line}", functools.partial(commands.qmgr, [line]))


def pause() -> None:
    time.sleep(_POLL_SECONDS)


def require_server(commands: Commands) -> None:
    if not os.access(str(commands.home / "server_priv"), os.W_OK):
        raise Error(f"run this as root on the PBS server's host: {commands.home / 'server_priv'} is out of reach.")


def list_hooks(commands: Commands) -> Objects:
    return read_listing(commands.qmgr(["list hook"]))


def list_resources(commands: Commands) -> Objects:
    return {name.lower(): each for name, each in read_server(commands.qmgr(["print server"])).resources.items()}


def read_only_flags(name: str) -> Set[str]:
    """Those of a resource of ours that uninstall has had to leave."""
    _, flag = RESOURCES[READY_KEY if is_mark(name) else name]
    return {*flag, "r"}


def scheduler_steps(commands: Commands, verb: str, edit: Callable[[str, str], str]) -> Iterator[Step]:
    schedulers = list_schedulers(commands)
    for name, path in sched_configs(schedulers, commands.home).items():
        if name != "default" and not path.parent.exists():
            # An admin makes its folder only when it is to be started.
            yield Step(f"skip the scheduler '{name}', as there is no {path.parent} yet", _run_again_later)
            continue
        try:
            # Latin-1 gives every byte back as it was.
            text = path.read_bytes().decode("latin-1")
        except OSError as error:
            raise Error(f"cannot edit {path}, the config of the scheduler '{name}': {error.strerror}") from None
        edited = edit(text, TAG_KEY).encode("latin-1")
        if edited != text.encode("latin-1"):
            yield Step(f"{verb} the resources: line of {path}", functools.partial(replace_file, path, edited))
        yield qmgr_step(commands, reload_command(name, schedulers))


def _run_again_later() -> str:
    return "  Run this command again once it has been started."


def reload_command(name: str, schedulers: Objects) -> str:
    """Setting any attribute makes a scheduler read its config again, and needs no process id to signal."""
    return f"set sched {name} log_events = {schedulers[name].get('log_events', '767')}"


def replace_file(path: Path, content: bytes) -> None:
    target = path.resolve()
    draft = target.with_name(target.name + ".nodefilter")
    draft.write_bytes(content)
    shutil.copymode(str(target), str(draft))
    os.chown(str(draft), target.stat().st_uid, target.stat().st_gid)
    draft.replace(target)


def require_recent_pbs(commands: Commands) -> None:
    (server,) = read_listing(commands.qmgr(["list server"])).values()
    version = server.get("pbs_version", "")
    # OpenPBS 22.05 that is built from its source calls itself 20.0.0. Unlike the real one, it knows this event.
    is_22_05 = version == "20.0.0" and b"modifyresv" in (commands.exec_folder / "bin" / "pbs_python").read_bytes()
    if not is_22_05:
        check_version(version)


def check_version(version: str) -> None:
    """One that cannot be read is let through."""
    found = re.match(r"[0-9]+", version)
    if found and int(found.group()) % 2000 < _OLDEST_YEAR:
        raise Error(f"this is PBS {version}. nodefilter needs OpenPBS 22.05 or PBS Pro 2022.1, or a later release.")
