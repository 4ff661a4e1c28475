"""A record of what each run of a hook got, did and logged. It is a file, as launch hooks run in other processes."""

import contextlib
import json
import traceback
from typing import Dict, Iterator, List, Optional

import attr

from ...backend import SERVER
from .. import texts
from ..api import views
from ..api.event import Event
from ..database import Attributes, Database, Refused, changed
from .interpreter import SCRIPT_NAME


@attr.frozen
class Run:
    """One run of a hook.

    `before` and `after` have each object that the hook could change, under a heading such as "vnode n1".

    `error` is the exception that has ended the hook, if any, with its line. `log` has the hook's own messages.
    """

    event: str
    refusal: Optional[str]
    error: str
    before: Dict[str, Attributes]
    after: Dict[str, Attributes]
    log: List[str]


class Journal:
    """The runs of the hook that has the name `hook`."""

    def __init__(self, database: Database, hook: str) -> None:
        self.hook = hook
        self._logs = database.logs
        self._path = database.home / "journal"
        self._path.touch()

    @contextlib.contextmanager
    def entry(self, event: Event) -> Iterator[None]:
        log = event._scope.host.log_file if event._scope.on_mom else self._logs.files[SERVER]
        earlier = len(log.read())
        before = _objects(event)
        refusal = None
        error = ""
        try:
            yield
        except Refused as reason:
            refusal = str(reason)
            error = _described(reason.__cause__) if reason.__cause__ else ""
            raise
        finally:
            logged = list(_messages(log.read()[earlier:], event.hook_name))
            run = Run(event._scope.event, refusal, error, before, _objects(event), logged)
            with self._path.open("a") as file:
                print(json.dumps(attr.asdict(run)), file=file)

    def runs(self) -> List[Run]:
        return [Run(**json.loads(line)) for line in self._path.read_text().splitlines()]


def _described(error: BaseException) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == SCRIPT_NAME]
    return f"line {lines[-1]}: {type(error).__name__}: {error}"


def _objects(event: Event) -> Dict[str, Attributes]:
    given = event._param
    found = {name: given[name] for name in ("job", "resv") if given.get(name)}
    found.update({f"vnode {name}": vnode for name, vnode in given.get("vnode_list", {}).items()})
    objects = {name: _flat(changed(view._before, views.changes_of(view))) for name, view in found.items()}
    if "env" in given:
        objects["environment"] = {name: str(value) for name, value in given["env"].items() if value is not None}
    return objects


def _flat(attributes: Attributes) -> Attributes:
    """Return the attributes with each variable of `Variable_List` as an attribute of its own."""
    variables = texts.variables(attributes.pop("Variable_List", ""))
    return {**attributes, **{f"Variable_List.{name}": value for name, value in variables.items()}}


def _messages(lines: List[str], hook: str) -> Iterator[str]:
    for line in lines:
        fields = line.split(";", 5)
        if len(fields) < 6:  # A message has gone on in a second line.
            yield line
        elif fields[3] == "Job" or (fields[3] == "Hook" and fields[4] != hook):
            yield fields[5]
