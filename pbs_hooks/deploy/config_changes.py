"""What `install --config` tells the admin before it replaces the installed config."""

import grp
import json
import pwd
import time
from typing import Dict, Iterator, List, Sequence

from nodefilter.errors import excerpt, plural
from pbs_hooks.check.prospect import stranded
from pbs_hooks.config import Access, Config
from pbs_hooks.job.job import Job
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster

_MOST_JOBS_SHOWN = 10


def _settings(config: Config) -> Dict[str, str]:
    """Each value as JSON, under a key such as `access.users`."""
    settings = {}
    for name, value in json.loads(config.to_json()).items():
        inner = {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
        settings.update({key: json.dumps(each) for key, each in inner.items()})
    return settings


def changes(installed: Config, given: Config) -> Iterator[str]:
    """Describe each setting that differs between two configs, on a line of its own."""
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


def newly_stranded(installed: Config, given: Config, cluster: Cluster, jobs: Sequence[Job]) -> List[str]:
    """The ids of the waiting jobs that can start under the installed config, and never could under the given one."""
    now = int(time.time())
    names = stranded(jobs, Site.idle(cluster, given), now)
    before = stranded([job for job in jobs if job.id in names], Site.idle(cluster, installed), now)
    return [name for name in names if name not in before]


def about_stranding(names: Sequence[str]) -> str:
    """Say how many waiting jobs a config strands, with the first few of them."""
    if not names:
        return "It strands no waiting job."
    shown = " ".join(names[:_MOST_JOBS_SHOWN]) + (" ..." if names[_MOST_JOBS_SHOWN:] else "")
    return f"It strands {plural(len(names), 'waiting job')}, which could then never start: {shown}"


def unknown_accounts(access: Access) -> Iterator[str]:
    """Name each user and group of `access` that does not exist on this host."""
    for key, names, look_up in (("users", access.users, pwd.getpwnam), ("groups", access.groups, grp.getgrnam)):
        for name in names:
            try:
                look_up(name)
            except (KeyError, ValueError):
                yield f"access.{key} has '{excerpt(name)}', which does not exist on this host."
