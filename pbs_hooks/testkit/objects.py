"""What the stand-in server keeps."""

import time
from pathlib import Path
from typing import Dict, List, Optional

_BUILT_IN = {
    "size": ("mem", "vmem"),
    "long": ("ncpus", "mpiprocs", "ompthreads", "walltime"),
    "string": ("arch", "host", "vnode", "select", "place", "nodes"),
}
_IN_CHUNKS = ("mem", "vmem", "ncpus", "mpiprocs", "ompthreads", "arch", "host", "vnode")


class Rejected(Exception):
    """The server, or one of its hooks, refused a request."""


class StandInJob:
    def __init__(self, job_id: str, owner: str, resources: Dict[str, str]) -> None:
        self.id = job_id
        self.owner = owner
        self.resources = resources
        self.own_select = "select" in resources
        self.execution_time: Optional[int] = None
        self.comment = ""
        self.held = False
        self.queue = "workq"
        self.etime = int(time.time())
        self.exec_vnode: Optional[str] = None

    @property
    def state(self) -> str:
        return "R" if self.exec_vnode else "H" if self.held else "W" if self.execution_time else "Q"

    @property
    def vnodes(self) -> List[str]:
        return [part.strip("()").partition(":")[0] for part in (self.exec_vnode or "").split("+") if part]


class Database:
    """Each of `resources`, `hooks`, `vnodes` and `queues` maps a name to attributes. `tied` has vnodes' queues."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.resources: Dict[str, Dict[str, str]] = {}
        self.hooks: Dict[str, Dict[str, str]] = {}
        self.vnodes: Dict[str, Dict[str, str]] = {}
        self.queues: Dict[str, Dict[str, str]] = {"workq": {"queue_type": "Execution"}}
        self.settings = {"default_queue": "workq", "default_chunk.ncpus": "1"}
        self.tied: Dict[str, str] = {}
        self.jobs: Dict[str, StandInJob] = {}

    def types(self) -> Dict[str, str]:
        built_in = {name: kind for kind, names in _BUILT_IN.items() for name in names}
        return {**built_in, **{name: attributes["type"] for name, attributes in self.resources.items()}}

    def in_chunks(self, name: str) -> bool:
        return name in _IN_CHUNKS or "h" in self.resources.get(name, {}).get("flag", "")

    def hook_file(self, name: str, suffix: str) -> Path:
        return self.home / "server_priv" / "hooks" / (name + suffix)

    @property
    def sched_config(self) -> Path:
        return self.home / "sched_priv" / "sched_config"
