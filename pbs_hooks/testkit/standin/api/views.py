"""The objects that a hook sees: jobs, reservations, vnodes, queues and the server."""

import functools
import time
from typing import Any, Dict, Iterator, Mapping, Optional

from ...errors import NotModelled
from .. import status, texts
from ..database import HOST, Attributes, Record, changed, section
from . import constants, lists, permissions, schemas, values
from .scope import Scope


class View:
    """A job, a reservation, a vnode, a queue or the server, as a hook sees it.

    One that is `given` came with the event, and a hook may change it. One that is `lazy` has lazy lists. `_before` has
    its attributes as they came, and `_changes` the values that hooks have set.
    """

    _schema: schemas.Schema
    _id_attribute = "name"
    _scope: Scope
    _name: str
    _before: Attributes
    _changes: Dict[str, Any]
    _is_given: bool
    _is_lazy: bool

    def __init__(
        self, scope: Scope, name: str, attributes: Mapping[str, str], *, given: bool = False, lazy: bool = False
    ) -> None:
        vars(self).update(_scope=scope, _name=name, _before=dict(attributes), _changes={}, _is_given=given)
        vars(self).update({self._id_attribute: name}, _is_lazy=lazy and not scope.on_mom)

    @property
    def attributes(self) -> Dict[str, None]:
        return dict.fromkeys([self._id_attribute, *self._schema.classes])

    def __getattr__(self, name: str) -> Any:
        schema = self._schema
        if name in schema.lacking or (schema.kind, name) in self._scope.database.left_out:
            raise NotModelled(f"{schema.kind}.{name}")
        if name not in schema.classes:
            raise AttributeError(f"'_{schema.kind}' object has no attribute '{name}'")
        value = vars(self)[name] = self._read(name, schema.classes[name])
        return value

    def _read(self, name: str, of: Any) -> Any:
        text = self._before.get(name)
        if of is schemas.LIST:
            return self._list(name)
        if of is schemas.VARIABLES:
            return values.pbs_env(text or "")
        if of is schemas.RESV:
            return server_of(self._scope).resv(self._before["reserve_ID"]) if "reserve_ID" in self._before else None
        if not text:
            return text
        if of is schemas.QUEUE:
            return self._queue(text)
        if of is schemas.SERVER:
            return server_of(self._scope) if self._is_lazy else Server(self._scope, HOST, {})
        if of is schemas.EXEC_VNODE:
            return lists.exec_vnode(self._scope, text)
        return of(text)

    def _queue(self, name: str) -> Any:
        """Return the queue object that a hook finds in an attribute of this object.

        Unless this object is from the server's own records, its queue has nothing but a name.
        """
        known = queue_of(self._scope, name) if self._is_lazy else None
        return known or Queue(self._scope, name, {})

    def _list(self, name: str) -> lists.pbs_resource:
        def record(resource: str, value: Any) -> None:
            self._changes[f"{name}.{resource}"] = value

        given = section(self._before, name + ".")
        permit = functools.partial(self._permit, name)
        return lists.pbs_resource(self._scope, given, lazy=self._is_lazy and bool(given), permit=permit, record=record)

    def _permit(self, name: str) -> None:
        scope = self._scope
        if scope.is_decided:
            raise AssertionError(f"Not permitted to modify attributes (name={name}): accept() or reject() was called.")
        if self._is_given:
            permissions.check(scope.event, self._schema.kind, name)
        elif scope.on_mom or isinstance(self, Vnode):
            raise NotModelled(f"setting {name} on a {self._schema.kind} that did not come with the event")
        else:
            raise values.BadAttributeValueError(f"attribute '{name}' is part of a readonly object")

    def __setattr__(self, name: str, value: Any) -> None:
        schema = self._schema
        if name in schema.lacking:
            raise NotModelled(f"setting {schema.kind}.{name}")
        if name not in self.attributes:
            raise values.UnsetAttributeNameError(f"{schema.kind} attribute '{name}' not found")
        if name == "Variable_List":
            raise values.BadAttributeValueError("attribute 'Variable_List' cannot be directly set.")
        self._permit(name)
        if schema.classes[name] is schemas.LIST:
            raise AssertionError(f"can't set the head resource '{name}' directly ")
        try:
            value = "" if value is None else self._converted(name, value)
        except TypeError as error:
            problem = f"value for class <_{schema.kind}> attribute <{name}> {error}"
            raise values.BadAttributeValueTypeError(problem) from None
        vars(self)[name] = self._changes[name] = value

    def __delattr__(self, name: str) -> None:
        """Make the attribute None for the rest of the event. The server's own object stays as it is."""
        vars(self)[name] = None

    def _converted(self, name: str, value: Any) -> Any:
        of = self._schema.classes[name]
        value = values.converted(value, {schemas.QUEUE: Queue}.get(of, of) if name != "state" else values.pbs_int)
        if name == "Execution_Time" and value < int(time.time()):
            raise values.BadAttributeValueError(f"exec_time '{time.ctime(value)}' not in the future")
        if name == "state" and value not in (constants.NODE_STATES["free"], constants.NODE_STATES["offline"]):
            raise NotModelled(f"setting the state of a vnode to {value}")
        return value

    def __str__(self) -> str:
        return self._name


def changes_of(view: View) -> Attributes:
    """Return what hooks have set on this object, as text, with "" for what they have unset."""
    changes = {key: _text(key, value) for key, value in view._changes.items()}
    variables = vars(view).get("Variable_List")
    if variables is not None and variables != texts.variables(view._before.get("Variable_List", "")):
        changes["Variable_List"] = str(variables)
    return changes


def take_changes(view: View) -> Attributes:
    """Return what hooks have set on this object since the last call, and count it as a change no longer."""
    changes = changes_of(view)
    view._before.update(changes)
    view._changes.clear()
    return changes


def _text(key: str, value: Any) -> str:
    if key == "state":
        return "offline" if value else "free"
    return str(bool(value) if isinstance(value, values.pbs_bool) else value)


class Job(View):
    """A job, as a hook sees it."""

    _schema = schemas.JOB
    _id_attribute = "id"
    _stdout_file = _stderr_file = None

    def in_ms_mom(self) -> bool:
        return False

    def is_checkpointed(self) -> bool:
        return False

    def stdout_file(self) -> Optional[str]:
        return self._stdout_file

    def stderr_file(self) -> Optional[str]:
        return self._stderr_file

    def rerun(self) -> None:
        raise NotImplementedError("rerun(): only for mom hooks")

    def delete(self) -> None:
        raise NotImplementedError("delete(): only for mom hooks")

    def release_nodes(self, node_list: object = None, keep_select: object = None) -> Optional["Job"]:
        return None


class Reservation(View):
    """A reservation, as a hook sees it."""

    _schema = schemas.RESERVATION
    _id_attribute = "resvid"


class Vnode(View):
    """A vnode, as a hook sees it."""

    _schema = schemas.VNODE


class Queue(View):
    """A queue, as a hook sees it."""

    _schema = schemas.QUEUE_SCHEMA
    _takes = ()

    def job(self, name: str) -> Optional[Job]:
        job = server_of(self._scope).job(name)
        return job if job and job._before["queue"] == self._name else None

    def jobs(self) -> Iterator[Job]:
        return (job for job in server_of(self._scope).jobs() if job._before["queue"] == self._name)


class Server(View):
    """What `pbs.server()` gives a hook."""

    _schema = schemas.SERVER_SCHEMA

    def _queue(self, name: str) -> Queue:
        """Return the object of the server's default queue. As in PBS, it has nothing but a name."""
        return Queue(self._scope, name, {})

    def scheduler_restart_cycle(self) -> None:
        self._scope.restarts_cycle = True

    def queue(self, name: str) -> Optional[Queue]:
        if name.find("@") != -1:
            raise AssertionError(f"Got '{name}', please specify a queue name only (no @)")
        return queue_of(self._scope, name)

    def vnode(self, name: str) -> Optional[Vnode]:
        scope = self._scope
        if name not in scope.database.nodes:
            return None
        return self._vnode(name, status.of_nodes(scope.database, [name])[name])

    def _vnode(self, name: str, attributes: Attributes) -> Vnode:
        self._scope.as_text = False
        if "queue" in attributes:
            queue_of(self._scope, attributes["queue"])
        return Vnode(self._scope, name, attributes, lazy=True)

    def job(self, name: str) -> Optional[Job]:
        record = self._scope.database.jobs.get(name if name.find(".") != -1 else f"{name}.{HOST}")
        return job_of(self._scope, record) if record and self._shows(record) else None

    def _shows(self, job: Record) -> bool:
        """Say whether a hook can see this job.

        A MoM's hook sees no finished job, since it is a client of the server and does not ask for the history.
        """
        return job.state != "F" or not self._scope.on_mom

    def resv(self, name: str) -> Optional[Reservation]:
        record = self._scope.database.reservations.get(name if "." in name else f"{name}.{HOST}")
        return reservation_of(self._scope, record) if record else None

    def queues(self) -> Iterator[Optional[Queue]]:
        return map(self.queue, list(self._scope.database.queues))

    def vnodes(self) -> Iterator[Vnode]:
        database = self._scope.database
        return (self._vnode(*pair) for pair in status.of_nodes(database, database.nodes).items())

    def jobs(self) -> Iterator[Job]:
        return (job_of(self._scope, job) for job in list(filter(self._shows, self._scope.database.jobs.values())))

    def resvs(self) -> Iterator[Reservation]:
        return (reservation_of(self._scope, each) for each in list(self._scope.database.reservations.values()))


def server_of(scope: Scope) -> Server:
    """Give the event's one server object, which is made when a hook first asks for it."""
    if scope.server is None:
        scope.server = Server(scope, HOST, status.of_server(scope.database), lazy=True)
        scope.as_text = True
    server: Server = scope.server
    return server


def queue_of(scope: Scope, name: str) -> Optional[Queue]:
    """Give the event's one object for this queue, or None if there is no such queue."""
    if name in scope.database.queues and name not in scope.queues:
        scope.queues[name] = Queue(scope, name, status.of_queue(scope.database, name), lazy=True)
        scope.as_text = True
    return scope.queues.get(name)


def job_of(scope: Scope, job: Record, given: Optional[Mapping[str, str]] = None) -> Job:
    """Make the job that a hook sees, from the server's records.

    If the job comes with the event, `given` has what differs from those records.
    """
    attributes = changed(status.of_job(scope.database, job), given or {})
    _make_links(scope, attributes)
    return Job(scope, job.id, attributes, given=given is not None, lazy=True)


def reservation_of(scope: Scope, reservation: Record) -> Reservation:
    _make_links(scope, reservation.attributes)
    return Reservation(scope, reservation.id, reservation.attributes, lazy=True)


def _make_links(scope: Scope, attributes: Mapping[str, str]) -> None:
    """Make the objects of the queue and the server of a job or a reservation, as PBS does before it makes that one."""
    queue_of(scope, attributes["queue"])
    server_of(scope)
    scope.as_text = False
