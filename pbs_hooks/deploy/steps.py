"""What installing and uninstalling share: a step, and the steps that edit the schedulers' configs."""

import functools
import os
import shutil
import time
from pathlib import Path
from typing import Callable, Iterable, Iterator, Optional

import attr

from nodefilter import Error
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qmgr import Objects, read_listing, read_server
from pbs_hooks.server.schedulers import ENCODING, list_schedulers, read_sched_config, sched_configs
from placement.request.terms import TAG_KEY

_POLL_SECONDS = 0.2
_RUN_AGAIN = "  Run this command again once it has been started."


@attr.frozen
class Step:
    """One step of an install or uninstall. `run` may return a remark for the admin.

    Steps that do one thing together share a `stage`, which the admin is shown in place of their descriptions.
    """

    description: str
    run: Callable[[], Optional[str]]
    stage: str = ""


def qmgr_steps(commands: Commands, stage: str, lines: Iterable[str]) -> Iterator[Step]:
    """Make a step of each qmgr command."""
    return (Step(f"qmgr: {line}", functools.partial(commands.qmgr, [line]), stage) for line in lines)


def pause() -> None:
    """Wait between two polls. The test kit lets its stand-in's clock run here."""
    time.sleep(_POLL_SECONDS)


def polls(seconds: float) -> Iterator[None]:
    """Yield at once, and then after each pause until the time is over."""
    deadline = time.time() + seconds
    yield
    while time.time() < deadline:
        pause()
        yield


def local_server() -> Commands:
    """The commands of the server on this host. It raises `Error` unless the caller is root there."""
    commands = Commands.of_this_host()
    if not os.access(str(commands.home / "server_priv"), os.W_OK):
        raise Error(f"run this as root on the PBS server's host: {commands.home / 'server_priv'} is out of reach.")
    return commands


def list_hooks(commands: Commands) -> Objects:
    return read_listing(commands.qmgr(["list hook"]))


def list_resources(commands: Commands) -> Objects:
    return {name.lower(): each for name, each in read_server(commands.qmgr(["print server"])).resources.items()}


def scheduler_steps(commands: Commands, verb: str, edit: Callable[[str, str], str]) -> Iterator[Step]:
    """Give the steps that edit each scheduler's sched_config, and have the scheduler read it again."""
    schedulers = list_schedulers(commands)
    for name, path in sched_configs(schedulers, commands.home).items():
        if name != "default" and not path.parent.exists():
            # An admin makes its folder only when it is to be started.
            yield Step(f"skip the scheduler '{name}', as there is no {path.parent} yet", lambda: _RUN_AGAIN)
            continue
        text = read_sched_config(path)
        if text is None:
            raise Error(f"cannot read {path}, the config of the scheduler '{name}'.")
        if edit(text, TAG_KEY) != text:
            yield Step(f"{verb} the resources: line of {path}", functools.partial(_edit, path, edit))
        # Setting any attribute makes a scheduler read its config again, and needs no process id to signal.
        unchanged = f"set sched {name} log_events = {schedulers[name].get('log_events', '767')}"
        yield from qmgr_steps(commands, f"have the scheduler '{name}' read its config", [unchanged])


def _edit(path: Path, edit: Callable[[str, str], str]) -> None:
    """Edit a sched_config as it is now. The steps were listed long before, and an admin may have saved it."""
    target = path.resolve()
    text = edit(target.read_bytes().decode(ENCODING), TAG_KEY)
    draft = target.with_name(target.name + ".nodefilter")
    draft.write_bytes(text.encode(ENCODING))
    shutil.copymode(str(target), str(draft))
    os.chown(str(draft), target.stat().st_uid, target.stat().st_gid)
    draft.replace(target)
