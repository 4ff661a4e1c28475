"""What the stand-in keeps. Every object is its attributes as text, under the names that PBS prints."""

import os
import time
from pathlib import Path
from typing import Dict, Iterator, List, Mapping, Optional, Set

import attr

from ..errors import NotModelled

Attributes = Dict[str, str]

HOST = "standin"
RESOURCES = "Resource_List."
AVAILABLE = "resources_available."

# Name: (type, flags). "time" is a long that is written as a duration.
_BUILT_IN = {
    **dict.fromkeys(("mem", "vmem"), ("size", "hn")),
    **dict.fromkeys(("pmem", "pvmem", "file"), ("size", "")),
    **dict.fromkeys(("walltime", "min_walltime", "cput", "pcput"), ("time", "")),
    **dict.fromkeys(("arch", "host", "vnode"), ("string", "h")),
    **dict.fromkeys(("mpiprocs", "ompthreads"), ("long", "h")),
    **dict.fromkeys(("software", "site", "nodes"), ("string", "")),
    **dict.fromkeys(("nodect", "cpupercent"), ("long", "r")),
    "ncpus": ("long", "hn"),
    "nice": ("long", ""),
    "select": ("select", ""),
    "place": ("place", ""),
}
_NOT_MODELLED = "aoe eoe hbmem vntype accelerator naccelerators max_walltime soft_walltime preempt_targets"


class Refused(Exception):
    """The server, or one of its hooks, refused a request."""


def section(attributes: Mapping[str, str], prefix: str) -> Attributes:
    return {key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)}


@attr.define(eq=False)
class Record:
    """A job or a reservation. `defaults` has the resources that PBS filled in, and will fill in again."""

    id: str
    attributes: Attributes
    script: str = ""
    defaults: Set[str] = attr.Factory(set)
    parent: Optional["Record"] = None

    @property
    def resources(self) -> Attributes:
        return section(self.attributes, RESOURCES)

    @property
    def state(self) -> str:
        return self.attributes.get("job_state", "")

    @property
    def owner(self) -> str:
        return self.attributes["euser"]

    def change(self, changes: Mapping[str, str]) -> None:
        """An empty value unsets."""
        self.attributes = {key: value for key, value in {**self.attributes, **changes}.items() if value}


class Database:
    def __init__(self, home: Path, workdir: Path) -> None:
        self.home = home
        self.workdir = workdir
        own = {"arch": "linux", "host": HOST, "mem": "16gb", "ncpus": str(os.cpu_count()), "vnode": HOST}
        self.nodes = {HOST: {AVAILABLE + key: value for key, value in own.items()}}
        self.queues = {"workq": {"queue_type": "Execution", "enabled": "True", "started": "True"}}
        self.resources: Dict[str, Attributes] = {}
        self.hooks: Dict[str, Attributes] = {}
        self.server = {
            "scheduling": "True",
            "default_queue": "workq",
            "log_events": "511",
            "resources_default.ncpus": "1",
            "default_chunk.ncpus": "1",
            "scheduler_iteration": "600",
        }
        self.sched = {"sched_priv": str(home / "sched_priv"), "log_events": "767"}
        self.jobs: Dict[str, Record] = {}
        self.reservations: Dict[str, Record] = {}
        self.submitted = 0
        self.cycle_due = self.cycle_ended = False
        # The scheduler's `resources:` line, as it last read it. Without one it checks all.
        self.checked: Optional[Set[str]] = None

    def defined(self, name: str) -> Optional[str]:
        """The name in the case of its definition, or None if there is no such resource."""
        if name.lower() in _NOT_MODELLED.split():
            raise NotModelled(f"the resource {name}")
        if name in _BUILT_IN or name in self.resources:
            return name
        return next((each for each in (*_BUILT_IN, *self.resources) if each.lower() == name.lower()), None)

    def kind(self, name: str) -> str:
        return _BUILT_IN[name][0] if name in _BUILT_IN else self.resources[name].get("type", "string")

    def flags(self, name: str) -> str:
        return _BUILT_IN[name][1] if name in _BUILT_IN else self.resources[name].get("flag", "")

    def find_job(self, name: str) -> Record:
        full = f"{name.partition('.')[0]}.{HOST}"
        if full not in self.jobs:
            raise Refused(f"Unknown Job Id {full}")
        return self.jobs[full]

    def subjobs(self, array: Record) -> List[Record]:
        return [job for job in self.jobs.values() if job.parent is array]

    def running(self) -> Iterator[Record]:
        return (job for job in self.jobs.values() if job.state == "R")

    def hook_file(self, name: str, suffix: str) -> Path:
        return self.home / "server_priv" / "hooks" / (name + suffix)

    def write_log(self, kind: str, name: str, message: str) -> None:
        """To a file, since hooks on the execution host run in processes of their own."""
        with (self.home / "log").open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(time.time()))};{kind};{name};{message}\n")
