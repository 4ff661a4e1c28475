"""A record of what each run of a hook got, did and logged. It is a file, as launch hooks run in other processes."""

import contextlib
import json
from typing import Dict, Iterator, List, Optional

import attr

from ...backend import MOM, SERVER
from ..api import views
from ..api.event import Event
from ..database import Attributes, Database, Refused, changed


@attr.frozen
class Run:
    """`before` and `after` have each object that the hook could change, under a heading such as "vnode n1"."""

    event: str
    refusal: Optional[str]
    before: Dict[str, Attributes]
    after: Dict[str, Attributes]
    log: List[str]


class Journal:
    def __init__(self, database: Database) -> None:
        self._logs = database.logs
        self._path = database.home / "journal"
        self._path.touch()

    @contextlib.contextmanager
    def entry(self, event: Event) -> Iterator[None]:
        log = MOM if event._scope.on_mom else SERVER
        earlier = len(self._logs.read(log))
        before = _objects(event)
        refusal = None
        try:
            yield
        except Refused as reason:
            refusal = str(reason)
            raise
        finally:
            run = Run(event._scope.event, refusal, before, _objects(event), self._logs.read(log)[earlier:])
            with self._path.open("a") as file:
                print(json.dumps(attr.asdict(run)), file=file)

    def runs(self) -> List[Run]:
        return [Run(**json.loads(line)) for line in self._path.read_text().splitlines()]


def _objects(event: Event) -> Dict[str, Attributes]:
    given = event._param
    found = {name: given[name] for name in ("job", "resv") if given.get(name)}
    found.update({f"vnode {name}": vnode for name, vnode in given.get("vnode_list", {}).items()})
    objects = {name: changed(view._before, views.changes_of(view)) for name, view in found.items()}
    if "env" in given:
        objects["environment"] = {name: str(value) for name, value in given["env"].items() if value is not None}
    return objects
