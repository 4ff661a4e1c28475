"""The stand-in for the `pbs` module, with the quirks of the real one that a hook can trip over."""

import types
from typing import Any, Callable, Dict, List, Mapping, Optional

EVENTS = {"queuejob": 1, "modifyjob": 2, "runjob": 16, "periodic": 32}
JOB_STATES = {"Q": ("QUEUED", 1), "H": ("HELD", 2), "W": ("WAITING", 3), "R": ("RUNNING", 4), "B": ("BEGUN", 7)}
_ENDED_STATES = {"EXPIRED": 6, "MOVED": 8, "FINISHED": 9}


class ResourceList:
    """`types` has every resource that the server defines. A `lazy` list looks empty until `[]` is used."""

    def __init__(self, values: Mapping[str, str], types: Mapping[str, str], lazy: bool = False) -> None:
        self.changes: Dict[str, Optional[str]] = {}
        self._types = types
        self._values = {self._defined(name) or name: value for name, value in values.items()}
        self._loaded = not lazy

    def _defined(self, name: str) -> Optional[str]:
        return next((each for each in self._types if each.lower() == name.lower()), None)

    def __getattr__(self, name: str) -> Optional[str]:
        if name not in self._types:
            raise AttributeError(name)
        return self._values.get(name) if self._loaded else None

    def __getitem__(self, name: str) -> Optional[str]:
        self._loaded = True
        return self.__getattr__(name)

    def __setitem__(self, name: str, value: object) -> None:
        defined = self._defined(name)
        if defined is None:
            raise LookupError(f"resource attribute '{name}' not found")
        if value is not None and type(value) is not {"boolean": bool, "long": int}.get(self._types[defined], str):
            raise TypeError(f"{name} cannot be set to a {type(value).__name__}")
        self._values[defined] = "" if value is None else str(value)
        self.changes[defined] = self._values[defined] or None

    def keys(self) -> List[str]:
        return [name for name in self._values if name in self._types and self._loaded]

    def __str__(self) -> str:
        return ",".join(
            f'{name}="{value}"' if "," in value and '"' not in value else f"{name}={value}"
            for name, value in self._values.items()
        )


class Event:
    """`accept` and `reject` end the hook, as the real ones do."""

    def __init__(self, kind: str, requestor: str, job: Any = None, job_o: Any = None) -> None:
        self.kind = kind
        self.type = EVENTS[kind]
        self.requestor = requestor
        self.job = job
        self.job_o = job_o
        self.refusal: Optional[str] = None

    def accept(self) -> None:
        raise SystemExit(0)

    def reject(self, message: str) -> None:
        self.refusal = message[:3170]
        raise SystemExit(0)


def make_module(
    event: Event, server: Any, conf: Mapping[str, str], config_file: Optional[str], log: Callable[[str], None]
) -> types.ModuleType:
    module = types.ModuleType("pbs")
    states = {**dict(JOB_STATES.values()), **_ENDED_STATES}
    vars(module).update({name.upper(): number for name, number in EVENTS.items()})
    vars(module).update({f"JOB_STATE_{name}": number for name, number in states.items()})
    vars(module).update(
        LOG_WARNING=4,
        LOG_ERROR=3,
        event=lambda: event,
        server=lambda: server,
        logmsg=lambda _level, message: log(message),
        pbs_conf=dict(conf),
        hook_config_filename=config_file,
        select=str,
        place=str,
    )
    return module
