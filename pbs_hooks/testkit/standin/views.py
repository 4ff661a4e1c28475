"""The objects that a hook sees: jobs, reservations, vnodes, queues, the server, and their resources."""

import time
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional

from ..errors import NotModelled
from . import values
from .database import HOST, Attributes, Database, Record, section
from .listings import array_counts, node_attributes

JOB_STATES = {"T": 0, "Q": 1, "H": 2, "W": 3, "R": 4, "E": 5, "X": 6, "B": 7, "M": 8, "F": 9}
NODE_STATES = {"free": 0, "offline": 1, "down": 2, "job-busy": 16}

# How each attribute's text is read. A hook may set a job's `SETTABLE` ones, to the classes given.
SETTABLE: Dict[str, Any] = {
    **dict.fromkeys(("Job_Name", "Account_Name", "project", "comment"), (str, (str,))),
    **dict.fromkeys(("Output_Path", "Error_Path", "Join_Path"), (str, (str,))),
    **dict.fromkeys(("Priority", "Execution_Time"), (int, (int,))),
    "Hold_Types": (values.hold_types, (values.Text,)),
    "depend": (values.depend, (values.Text, str)),
    "Rerunable": (values.pbs_bool, (values.pbs_bool, bool)),
}
_JOB = {
    **{name: read for name, (read, _) in SETTABLE.items()},
    **dict.fromkeys(("Job_Owner", "euser", "Submit_arguments", "array_indices_submitted", "exec_host2"), str),
    "array_state_count": str,
    **dict.fromkeys(("ctime", "qtime", "etime", "stime", "run_count", "run_version", "Exit_status"), int),
    **dict.fromkeys(("interactive", "array"), values.pbs_bool),
    "job_state": JOB_STATES.get,
    "schedselect": values.select,
    "exec_vnode": values.exec_vnode,
}
_RESERVATION = {
    **dict.fromkeys(("Reserve_Name", "Reserve_Owner", "euser", "qmove"), str),
    **dict.fromkeys(("reserve_start", "reserve_end", "reserve_duration"), int),
    "schedselect": values.select,
    "resv_nodes": values.exec_vnode,
}
_QUEUE: Dict[str, Any] = {
    "queue_type": {"Execution": 1, "Route": 2}.get,
    "enabled": values.pbs_bool,
    "started": values.pbs_bool,
}
_LISTS = ("resources_available", "resources_default", "resources_max", "resources_min", "default_chunk")
# Attributes that PBS has and the stand-in lacks. Any other unknown name is an error in PBS too.
_MISSING = (
    "Checkpoint Keep_Files Mail_Points Mail_Users Shell_Path_List User_List group_list stagein stageout sandbox umask "
    "substate egroup exec_host mtime estimated eligible_time accrue_type array_id array_index session_id jobdir "
    "executable argument_list server block resources_released tolerate_node_failures max_run_subjobs"
)


class Resources:
    """A list that came from the server is `lazy`: `keys()` and attributes find it empty until `[]` is used.

    Those of the server itself and of a queue hold text, whatever the resource's type.
    """

    def __init__(self, owner: "View", name: str, lazy: bool) -> None:
        vars(self).update(_owner=owner, _name=name, _loaded=not lazy)

    def _texts(self) -> Attributes:
        return section(self._owner._attributes, self._name + ".")

    def __getattr__(self, name: str) -> Any:
        database = self._owner._database
        if database.defined(name) != name:
            raise AttributeError(f"'pbs_resource' object has no attribute '{name}'")
        text = self._owner._attributes.get(f"{self._name}.{name}") if self._loaded else None
        if not text or isinstance(self._owner, (Server, Queue)):
            return text
        try:
            return values.RESOURCE_TYPES[database.kind(name)][0](text)
        except (ValueError, TypeError):
            raise NotModelled(f"reading {name}={text}, which is not of that resource's type") from None

    def __getitem__(self, name: str) -> Any:
        vars(self)["_loaded"] = True
        return self.__getattr__(name)

    def __setitem__(self, name: str, value: Any) -> None:
        database = self._owner._database
        defined = database.defined(name)
        if defined is None:
            raise values.UnsetResourceNameError(f"resource attribute '{name}' not found")
        self._owner._permit(self._name)
        read, accepted = values.RESOURCE_TYPES[database.kind(defined)]
        if value is not None and not isinstance(value, accepted):
            raise values.BadResourceValueTypeError(f"value for attribute <{name}> must be 'None' or {read.__name__}")
        self._owner._write(f"{self._name}.{defined}", "" if value is None else str(read(value)))

    __setattr__ = __setitem__

    def __contains__(self, name: str) -> bool:
        return bool(self._owner._database.defined(name) == name)

    def keys(self) -> List[str]:
        return [name for name in self._texts() if self._loaded and name in self]

    def __str__(self) -> str:
        quoted = (
            (name, f'"{text}"' if "," in text and '"' not in text else text) for name, text in self._texts().items()
        )
        return ",".join(map("=".join, quoted))


class View:
    """`_changes` collects what hooks set. `_permit` raises for an attribute that this event may not change."""

    _readers: Mapping[str, Callable[[str], Any]] = {}
    _lists: Any = _LISTS
    _database: Database
    _attributes: Attributes
    _changes: Attributes
    _permit: Callable[[str], None]

    def __init__(
        self, database: Database, name: str, attributes: Attributes, permit: Any = None, lazy: bool = True
    ) -> None:
        vars(self).update(_database=database, _attributes=dict(attributes), _changes={}, _name=name)
        vars(self).update({each: Resources(self, each, lazy) for each in self._lists}, _permit=permit or _read_only)

    def _write(self, key: str, text: str) -> None:
        self._attributes[key] = self._changes[key] = text

    def __getattr__(self, name: str) -> Any:
        if name not in self._readers:
            raise self._lacking(name)
        text = self._attributes.get(name)
        return self._readers[name](text) if text else None

    def _lacking(self, name: str) -> Exception:
        return AttributeError(name) if name.startswith("_") else NotModelled(f"{type(self).__name__.lower()}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._permit(name)
        raise NotModelled(f"setting {type(self).__name__.lower()}.{name}")

    def __str__(self) -> str:
        return str(self._name)


def _read_only(name: str) -> None:
    raise values.BadAttributeValueError(f"attribute '{name}' is part of a readonly object")


class Named(View):
    @property
    def name(self) -> str:
        return str(self)


class Queue(Named):
    _readers = {**_QUEUE, "Priority": int, "route_destinations": str}

    def jobs(self) -> Iterator["Job"]:
        return (job for job in Server(self._database).jobs() if str(job.queue) == self.name)


class Vnode(Named):
    _readers = {"comment": str, "state": NODE_STATES.get}
    _lists = ("resources_available", "resources_assigned")

    @property
    def queue(self) -> Optional[Queue]:
        return Server(self._database).queue(self._attributes.get("queue", ""))


class Reservation(View):
    _readers = _RESERVATION
    _lists = ("Resource_List",)

    @property
    def resvid(self) -> str:
        return str(self)


class Job(View):
    _readers = _JOB
    _lists = ("Resource_List", "resources_used")

    def __init__(self, database: Database, name: str, attributes: Attributes, *more: Any, **options: Any) -> None:
        super().__init__(database, name, attributes, *more, **options)
        vars(self)["Variable_List"] = variables(attributes)

    @property
    def id(self) -> str:
        return str(self)

    @property
    def queue(self) -> Any:
        """In queuejob it is "" for the default queue, and another has nothing but its name."""
        name = self._attributes.get("queue")
        if name and not self.id:
            return Queue(self._database, name, {})
        return Server(self._database).queue(name) or name if name else name

    def _lacking(self, name: str) -> Exception:
        if name in _MISSING.split() or name in ("in_ms_mom", "stdout_file", "stderr_file", "delete", "rerun"):
            return NotModelled(f"job.{name} in this event")
        return AttributeError(f"'_job' object has no attribute '{name}'")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _MISSING.split() or name == "Variable_List":
            raise NotModelled(f"setting job.{name}")
        if name not in (*_JOB, *self._lists, "queue", "id"):
            raise values.UnsetAttributeNameError(f"job attribute '{name}' not found")
        self._permit(name)
        if name not in (*SETTABLE, "queue"):
            raise values.BadAttributeValueError(f"job attribute '{name}' is readonly")
        if value is not None and not isinstance(value, Queue if name == "queue" else SETTABLE[name][1]):
            raise values.BadAttributeValueTypeError(f"value for attribute <{name}> cannot be {type(value).__name__}")
        if name == "Execution_Time" and isinstance(value, int) and value < int(time.time()):
            raise values.BadAttributeValueError(f"exec_time '{time.ctime(value)}' not in the future")
        self._write(name, "" if value is None else str(bool(value) if name == "Rerunable" else value))


def variables(attributes: Mapping[str, str]) -> Attributes:
    pairs = (text.partition("=") for text in attributes.get("Variable_List", "").split(",") if text)
    return {name: value for name, _, value in pairs}


def changes_of(view: View) -> Attributes:
    """What hooks have set, with "" for what they have unset."""
    changes = dict(view._changes)
    if isinstance(view, Job) and view.Variable_List != variables(view._attributes):
        changes["Variable_List"] = ",".join(f"{k}={v}" for k, v in view.Variable_List.items() if v is not None)
    return changes


class Server(Named):
    _readers = {"scheduling": values.pbs_bool, "comment": str}

    def __init__(self, database: Database) -> None:
        super().__init__(database, HOST, database.server)

    @property
    def default_queue(self) -> Optional[Queue]:
        """As in PBS, it has nothing but its name."""
        name = self._attributes.get("default_queue")
        return Queue(self._database, name, {}) if name else None

    def scheduler_restart_cycle(self) -> None:
        self._database.cycle_ended = True

    def queue(self, name: str) -> Optional[Queue]:
        queues = self._database.queues
        return Queue(self._database, name, queues[name]) if name in queues else None

    def vnode(self, name: str) -> Optional[Vnode]:
        known = name in self._database.nodes
        return Vnode(self._database, name, node_attributes(self._database, [name])[name]) if known else None

    def job(self, name: str) -> Optional[Job]:
        record = self._database.jobs.get(name)
        return self._job(record) if record else None

    def _job(self, record: Record) -> Job:
        return Job(self._database, record.id, {**record.attributes, **array_counts(self._database, record)})

    def queues(self) -> Iterator[Optional[Queue]]:
        return map(self.queue, list(self._database.queues))

    def vnodes(self) -> Iterator[Optional[Vnode]]:
        return map(self.vnode, list(self._database.nodes))

    def jobs(self) -> Iterator[Job]:
        return map(self._job, list(self._database.jobs.values()))

    def resvs(self) -> Iterator[Reservation]:
        found = list(self._database.reservations.values())
        return (Reservation(self._database, each.id, each.attributes) for each in found)
