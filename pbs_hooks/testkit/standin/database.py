"""What the stand-in keeps. Every object is its attributes as text, under the names that PBS prints."""

from pathlib import Path
from typing import Dict, Iterator, List, Mapping, Optional, Set, Tuple

import attr

from ..errors import NotModelled
from ..names import ROOT_USER
from .hosts import FIRST, HARDWARE, Host
from .logs import Logs

Attributes = Dict[str, str]

HOST = FIRST
VERSION = "23.06.06"
RESOURCES = "Resource_List."
AVAILABLE = "resources_available."
ASSIGNED = "resources_assigned."
USED = "resources_used."
_REQUEST = (RESOURCES, "schedselect")
UNAUTHORIZED = "Unauthorized Request "

# Name: (type, flags), in the order in which a hook's `keys()` gives them. "time" is a long written as a duration.
# One without flags is not modelled: hooks find it unset, and nothing may set it.
_BUILT_IN: Dict[str, Tuple[str, Optional[str]]] = {
    "cput": ("time", ""),
    "mem": ("size", "hn"),
    "walltime": ("time", ""),
    "soft_walltime": ("time", "r"),
    "min_walltime": ("time", ""),
    "max_walltime": ("time", None),
    "ncpus": ("long", "hn"),
    "naccelerators": ("long", None),
    "select": ("select", ""),
    "place": ("place", ""),
    "nodes": ("string", ""),
    "nodect": ("long", "r"),
    "arch": ("string", "h"),
    "nchunk": ("long", None),
    "vntype": ("string_array", "h"),
    "mpiprocs": ("long", "h"),
    "ompthreads": ("long", "h"),
    "cpupercent": ("long", "r"),
    "energy": ("float", None),
    "file": ("size", ""),
    "pmem": ("size", ""),
    "vmem": ("size", "hn"),
    "pvmem": ("size", ""),
    "nice": ("long", ""),
    "pcput": ("time", ""),
    "host": ("string", "h"),
    "vnode": ("string", "h"),
    "software": ("software", ""),
    "site": ("string", ""),
    **dict.fromkeys(("exec_vnode", "partition", "aoe", "eoe", "preempt_targets", "pstate", "pgov"), ("string", None)),
    **dict.fromkeys(("accelerator_model", "accelerator_group", "nodemask", "resc"), ("string", None)),
    **dict.fromkeys(("start_time", "pcap_node", "pcap_accelerator", "hpm", "ssinodes"), ("long", None)),
    "accelerator": ("boolean", None),
    "accelerator_memory": ("size", None),
    "hbmem": ("size", None),
}
_SERVER = {
    "scheduling": "True",
    "default_queue": "workq",
    "log_events": "511",
    "mail_from": "adm",
    "query_other_jobs": "True",
    "resources_default.ncpus": "1",
    "default_chunk.ncpus": "1",
    "scheduler_iteration": "600",
    "resv_enable": "True",
    "node_fail_requeue": "310",
    "max_array_size": "10000",
    "eligible_time_enable": "False",
}
# A scheduler's throughput_mode is an older name for two of the values of job_run_wait. Setting either sets both.
WAITS = {
    "runjob_hook": {"throughput_mode": "True", "job_run_wait": "runjob_hook"},
    "execjob_hook": {"throughput_mode": "False", "job_run_wait": "execjob_hook"},
    "none": {"throughput_mode": "", "job_run_wait": "none"},
}


class Refused(Exception):
    """The server, or one of its hooks, refused a request. `code` is PBS's number for the error, where qmgr shows it."""

    def __init__(self, message: str, code: int = 15004) -> None:
        super().__init__(message)
        self.code = code


def section(attributes: Mapping[str, str], prefix: str) -> Attributes:
    """Give the attributes that begin with a prefix such as `Resource_List.`, without that prefix."""
    return {key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)}


def changed(attributes: Mapping[str, str], changes: Mapping[str, str]) -> Attributes:
    """Return a copy of the attributes with these changes made. An empty value unsets its attribute."""
    return {key: value for key, value in {**attributes, **changes}.items() if value}


def is_listed(acl: str, name: str) -> bool:
    """Say whether an access list lets this user or group in.

    The first entry that matches decides. A lone + or - is for everyone else.
    """
    entries = [entry.strip() for entry in acl.split(",")]
    for entry in entries:
        who, _, host = entry.lstrip("+-").partition("@")
        if who == name and host in ("", "*", HOST):
            return not entry.startswith("-")
    return "+" in entries


@attr.define(eq=False)
class Record:
    """A job or a reservation. `defaults` has the resources that PBS filled in, and will fill in again."""

    id: str
    attributes: Attributes
    script: str = ""
    defaults: Set[str] = attr.Factory(set)
    parent: Optional["Record"] = None
    whole: Optional["Record"] = None
    is_deleted: bool = False
    # When the later occurrences of a standing reservation start.
    later_starts: List[int] = attr.Factory(list)
    # A subjob follows its array until it is first run.
    follows_parent: bool = False

    @property
    def resources(self) -> Attributes:
        return section(self.attributes, RESOURCES)

    @property
    def state(self) -> str:
        return self.attributes.get("job_state", "")

    @property
    def schedselect(self) -> str:
        return self.attributes["schedselect"]

    @property
    def owner(self) -> str:
        return self.attributes["euser"]

    def keep_request(self) -> None:
        """Save what the job asks for, before any of its vnodes are released.

        A job that is queued again asks for them all once more.
        """
        if self.whole is None:
            self.whole = Record(self.id, {k: v for k, v in self.attributes.items() if k.startswith(_REQUEST)})
            self.whole.defaults = set(self.defaults)

    def restore_request(self) -> None:
        if self.whole:
            self.change({**{key: "" for key in self.attributes if key.startswith(_REQUEST)}, **self.whole.attributes})
            self.defaults = self.whole.defaults
            self.whole = None

    def change(self, changes: Mapping[str, str]) -> None:
        self.attributes = changed(self.attributes, changes)


class Database:
    """The stand-in's server, queues, vnodes, jobs, reservations and hooks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.workdir = folder / "work"
        self.exec_folder = folder / "exec"
        self.hosts: Dict[str, Host] = {}
        self.nodes: Dict[str, Attributes] = {}
        self.home = home = self.add_host().home
        self.queues = {"workq": {"queue_type": "Execution", "enabled": "True", "started": "True"}}
        self.resources: Dict[str, Attributes] = {}
        self.hooks: Dict[str, Attributes] = {}
        self.server = dict(_SERVER)
        self.sched = {**WAITS["runjob_hook"], "sched_priv": str(home / "sched_priv"), "log_events": "767"}
        self.jobs: Dict[str, Record] = {}
        self.reservations: Dict[str, Record] = {}
        self.submitted = 0
        # All who have run a command.
        self.users: Set[str] = set()
        self.cycle_due = self.cycle_ended = False
        self.is_in_cycle = False
        # The scheduler's `resources:` line, as it last read it. Without one it checks all.
        self.checked: Optional[Set[str]] = None
        # The server and the scheduler, if they have been stopped.
        self.stopped: Set[str] = set()
        # Kinds of object, each with an attribute that qmgr was given and could not model.
        self.left_out: Set[Tuple[str, str]] = set()
        self.logs = Logs(home, HOST, self.server)

    def add_host(self) -> Host:
        name = f"{HOST}{len(self.hosts) + 1}" if self.hosts else HOST
        host = self.hosts[name] = Host(name, self._folder / name if self.hosts else self._folder, self.exec_folder)
        self.add_vnode(name, host, {AVAILABLE + key: text for key, text in sorted({**HARDWARE, "host": name}.items())})
        return host

    def add_vnode(self, name: str, host: Host, attributes: Attributes) -> None:
        self.nodes[name] = {"Mom": host.name, **attributes, AVAILABLE + "vnode": name}

    def host_of(self, vnode: str) -> Host:
        return self.hosts[self.nodes[vnode]["Mom"]]

    def vnodes_on(self, host: Host) -> List[str]:
        return [name for name, vnode in self.nodes.items() if vnode["Mom"] == host.name]

    def is_usable(self, vnode: str) -> bool:
        return vnode in self.nodes and self.host_of(vnode).is_up and self.nodes[vnode].get("state") != "offline"

    def is_manager(self, user: str) -> bool:
        return user == ROOT_USER or is_listed(self.server.get("managers", ""), user)

    def authorize(self, record: Record, user: str) -> None:
        if user != record.owner and not self.is_manager(user):
            raise Refused(UNAUTHORIZED)

    def resource_names(self) -> List[str]:
        return [*_BUILT_IN, *self.resources]

    def has_resource(self, name: str) -> bool:
        return name in _BUILT_IN or name in self.resources

    def defined(self, name: str) -> Optional[str]:
        """Return a resource's name in the case of its definition, or None if there is no such resource."""
        if name.lower() in _BUILT_IN and _BUILT_IN[name.lower()][1] is None:
            raise NotModelled(f"the resource {name}")
        if self.has_resource(name):
            return name
        return next((each for each in self.resource_names() if each.lower() == name.lower()), None)

    def kind(self, name: str) -> str:
        return _BUILT_IN[name][0] if name in _BUILT_IN else self.resources[name].get("type", "string")

    def flags(self, name: str) -> str:
        return (_BUILT_IN[name][1] or "") if name in _BUILT_IN else self.resources[name].get("flag", "")

    def find_job(self, name: str) -> Record:
        full = f"{name.partition('.')[0]}.{HOST}"
        if full not in self.jobs:
            raise Refused(f"Unknown Job Id {full}")
        return self.jobs[full]

    def find_reservation(self, name: str) -> Record:
        full = f"{name.partition('.')[0]}.{HOST}"
        if full not in self.reservations:
            raise Refused(f"Unknown Reservation Id {full}")
        return self.reservations[full]

    def subjobs(self, array: Record) -> List[Record]:
        return [job for job in self.jobs.values() if job.parent is array]

    def forget(self, job: Record) -> None:
        for each in [*self.subjobs(job), job]:
            self.jobs.pop(each.id, None)

    def running(self) -> Iterator[Record]:
        return (job for job in self.jobs.values() if job.state in ("R", "E") and "[]" not in job.id)

    def hook_file(self, name: str, suffix: str) -> Path:
        return self.home / "server_priv" / "hooks" / (name + suffix)
