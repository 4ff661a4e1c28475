"""What `install --config` tells the admin before it replaces the installed config."""

import grp
import json
import pwd
from typing import Dict, Iterator, List

from nodefilter.errors import excerpt
from pbs_hooks.config import Access, Config


def _settings(config: Config) -> Dict[str, str]:
    """Each value as JSON, under a key such as `access.users`."""
    settings = {}
    for name, value in json.loads(config.to_json()).items():
        inner = {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
        settings.update({key: json.dumps(each) for key, each in inner.items()})
    return settings


def changes(installed: Config, given: Config) -> Iterator[str]:
    old = _settings(installed)
    new = _settings(given)
    for key in sorted({*old, *new}):
        if old.get(key) != new.get(key):
            yield f"{key}: {old.get(key, 'none')} -> {new.get(key, 'none')}"
    if installed.access != Access() == given.access:
        yield "With no access, every user may use nodefilter in every queue."


def dropped(installed: Config, given: Config) -> List[str]:
    """The site's own settings that would go back to their defaults, as when the file leaves them out."""
    default = _settings(Config())
    new = _settings(given)
    return [key for key, text in _settings(installed).items() if text != new.get(key) == default.get(key)]


def unknown_accounts(access: Access) -> Iterator[str]:
    for key, names, look_up in (("users", access.users, pwd.getpwnam), ("groups", access.groups, grp.getgrnam)):
        for name in names:
            try:
                look_up(name)
            except (KeyError, ValueError):
                yield f"access.{key} has '{excerpt(name)}', which does not exist on this host."
