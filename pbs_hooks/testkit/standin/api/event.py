"""What `pbs.event()` gives."""

from typing import Any, Dict, Optional

from . import values
from .constants import EVENTS
from .scope import Scope

_LONGEST_MESSAGE = 3170
_SETTABLE = ("progname", "argv", "env")
_OWN = ("type", "hook_name", "hook_type", "requestor", "requestor_host", "freq")


class Event:
    """What `pbs.event()` gives a hook. All the hooks of one event share this and its `_param`, such as `job`."""

    attributes = dict.fromkeys(_OWN)
    _scope: Scope
    _param: Dict[str, Any]
    _refusal: Optional[str]
    hook_name: str

    def __init__(self, scope: Scope, requestor: Optional[str], **parameters: Any) -> None:
        vars(self).update(type=EVENTS[scope.event], hook_type="site", requestor=requestor)
        vars(self).update(requestor_host=requestor and scope.host.name, _scope=scope, _param=parameters)

    def _begin(self, hook_name: str, freq: Optional[int]) -> None:
        vars(self).update(hook_name=hook_name, freq=freq, _refusal=None)
        self._scope.is_decided = False

    def __getattr__(self, name: str) -> Any:
        if name not in self._param:
            raise values.EventIncompatibleError(f'"{name}" not found in self._param')
        return self._param[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTABLE and name in self._param:
            self._param[name] = value
        elif name in self._param or name in _OWN:
            raise values.BadAttributeValueError(f"event attribute '{name}' is readonly")
        else:
            raise values.UnsetAttributeNameError(f"event attribute '{name}' not found")

    def accept(self, ecode: int = 0) -> None:
        self._decide(None, ecode)

    def reject(self, emsg: str = "", ecode: int = 255) -> None:
        if not isinstance(emsg, str):
            raise TypeError(f"reject() argument 1 must be str, not {type(emsg).__name__}")
        self._decide(emsg[:_LONGEST_MESSAGE] or f"{self._scope.event} request rejected by '{self.hook_name}'", ecode)

    def _decide(self, refusal: Optional[str], code: int) -> None:
        vars(self)["_refusal"] = refusal
        self._scope.is_decided = True
        raise SystemExit(str(code))
