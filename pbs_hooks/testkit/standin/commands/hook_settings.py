"""A hook's attributes, and its files on the server and on the MoM."""

import shutil
from pathlib import Path
from typing import Iterable, List

from ...errors import NotModelled
from .. import logs, texts
from ..api.constants import EVENTS, MOM_EVENTS, OTHER_EVENTS
from ..database import HOST, Attributes, Database, Refused
from ..hooks.interpreter import compiled
from ..hosts import PORT, Host
from .settings import Setting

SUFFIXES = {"application/x-python": ".PY", "application/x-config": ".CF"}
_NONE = {"event": '""', "fail_action": "none"}
DEFAULTS = {
    "type": "site",
    "enabled": "true",
    "event": _NONE["event"],
    "user": "pbsadmin",
    "alarm": "30",
    "freq": "120",
    "order": "1",
    "debug": "false",
    "fail_action": _NONE["fail_action"],
}
# The events of which a hook needs one, for a value.
_FAIL_ACTIONS = {
    "offline_vnodes": ("execjob_begin", "exechost_startup", "execjob_prologue"),
    "clear_vnodes_upon_recovery": ("exechost_startup",),
    "scheduler_restart_cycle": ("execjob_begin", "execjob_prologue"),
}
_AS_THE_USER = ("execjob_prologue", "execjob_epilogue", "execjob_preterm")
_PERIODIC = ("exechost_periodic", "periodic")


def updated(before: Attributes, settings: Iterable[Setting]) -> Attributes:
    """Return a hook's attributes with these settings applied.

    A setting without an operator unsets. PBS takes `event` first, since others depend on it.
    """
    hook = {**DEFAULTS, **before}
    for key, operator, value in sorted(settings, key=lambda setting: setting[0].lower() != "event"):
        key = key.lower()
        if key not in DEFAULTS:
            raise Refused(f"Undefined attribute  - {key}")
        if not operator:
            hook[key] = DEFAULTS[key]
        elif key in _NONE:
            hook[key] = _listed(hook, key, operator, value)
        else:
            hook[key] = _single(hook, key, value)
    events = hook["event"].split(",")
    actions = [name for name in hook["fail_action"].split(",") if set(_FAIL_ACTIONS.get(name, ())) & set(events)]
    hook["fail_action"] = ",".join(actions) or _NONE["fail_action"]
    if not set(events) & set(_PERIODIC):
        del hook["freq"]
    return hook


def _listed(hook: Attributes, key: str, operator: str, value: str) -> str:
    given = [item.strip() for item in value.split(",") if item.strip() not in ("", _NONE[key])]
    for item in given:
        if key == "event":
            _check_event(item)
        elif operator != "-=":
            _check_fail_action(hook, item)
    had = set(hook[key].split(","))
    has = {"=": set(given), "+=": had | set(given), "-=": had - set(given)}[operator]
    known: List[str] = list(EVENTS if key == "event" else _FAIL_ACTIONS)
    return ",".join(item for item in known if item in has) or _NONE[key]


def _check_event(event: str) -> None:
    if event in OTHER_EVENTS:
        raise NotModelled(f"the event {event}")
    if event not in EVENTS:
        events = ",".join([*EVENTS, *OTHER_EVENTS])
        raise Refused(f'invalid argument ({event}) to event. Should be one or more of: {events} or "" for no event')


def _check_fail_action(hook: Attributes, action: str) -> None:
    if action not in _FAIL_ACTIONS:
        raise Refused(f'fail_action value of a hook must be "none" or one or more of {", ".join(_FAIL_ACTIONS)}')
    if not _has_any(hook, _FAIL_ACTIONS[action]):
        needed = f"hook event must contain at least one of {', '.join(_FAIL_ACTIONS[action])}"
        raise Refused(f"Can't set hook fail_action value to '{action}': {needed}")


def _has_any(hook: Attributes, events: Iterable[str]) -> bool:
    return not set(hook["event"].split(",")).isdisjoint(events)


def _single(hook: Attributes, key: str, value: str) -> str:
    if key in ("enabled", "debug"):
        try:
            return texts.normal("boolean", value).lower()
        except ValueError:
            raise Refused(f"unexpected value '{value}', must be (not case sensitive) true|t|y|1|false|f|n|0") from None
    if key in ("alarm", "freq", "order"):
        return _number(hook, key, value)
    if (key, value) == ("user", "pbsuser") and not _has_any(hook, _AS_THE_USER):
        needed = f"hook event must contain at least {','.join(_AS_THE_USER)}"
        raise Refused(f"Can't set hook user value to 'pbsuser': {needed}")
    if value not in (DEFAULTS[key], "pbsuser"):
        raise NotModelled(f"{key} = {value} on a hook")
    return value


def _number(hook: Attributes, key: str, value: str) -> str:
    number = int(value) if value.lstrip("-").isdigit() else 0
    if key == "order" and not 1 <= number <= 1000:
        raise Refused(f"order given ({number}) is outside the acceptable range of [1, 1000] for type 'site'.")
    if number <= 0:
        raise Refused(f"set_hook_{key}: {key} value '{value}' of a hook must be > 0")
    if key == "freq" and not _has_any(hook, _PERIODIC):
        raise Refused("set_hook_freq: Can't set hook freq value: hook event must be 'exechost_periodic' or 'periodic'")
    return str(number)


def import_file(database: Database, name: str, suffix: str, path: Path) -> None:
    """Import a hook's script or config, as `qmgr import hook` does."""
    content = path.read_bytes()
    if suffix == ".PY":
        try:
            compiled(content)
        except (SyntaxError, ValueError):
            raise Refused("Failed to compile script") from None
    database.hook_file(name, suffix).write_bytes(content)
    _send(database, name)


def save(database: Database, name: str) -> None:
    """Write a hook's attributes as PBS does: only what differs from the defaults, in a new file that it renames."""
    own = {key: value for key, value in database.hooks[name].items() if value != DEFAULTS[key]}
    lines = (f"{key}={value}\n" for key, value in {"hook_name": name, **own}.items())
    draft = database.hook_file(name, ".HK.new")
    draft.write_text("".join(lines))
    draft.replace(database.hook_file(name, ".HK"))
    _send(database, name)


def remove(database: Database, name: str) -> None:
    """Delete a hook's files from the server and from the MoMs."""
    for suffix in (".HK", *SUFFIXES.values()):
        if database.hook_file(name, suffix).exists():
            database.hook_file(name, suffix).unlink()
    _send(database, name)


def _send(database: Database, name: str) -> None:
    for host in database.hosts.values():
        send(database, name, host)


def send(database: Database, name: str, host: Host) -> None:
    """Bring one MoM's copies of a hook's files up to date.

    A MoM has copies only for the hooks that run on MoMs. One that is down gets them when it is back.
    """
    is_the_moms = name in database.hooks and _has_any(database.hooks[name], MOM_EVENTS)
    for suffix in (".HK", *SUFFIXES.values()) if host.is_up else ():
        original = database.hook_file(name, suffix)
        copy = host.hook_file(name, suffix)
        if not (is_the_moms and original.exists()):
            if copy.exists():
                copy.unlink()
                host.log(logs.DEBUG, "Hook", copy.name, "delete hook-related file request received")
        elif not copy.exists() or copy.read_bytes() != original.read_bytes():
            shutil.copyfile(str(original), str(copy))
            host.log(logs.DEBUG, "Hook", copy.name, "copy hook-related file request received")
            sent = f"successfully sent hook file {original} to {host.name}:{PORT}"
            database.logs.server(logs.DEBUG, "Req", f"Server@{HOST}", sent)
