"""What a management hook gets: a request of qmgr's, and the server's reply."""

import time
from typing import Any, List, Optional, Sequence, Tuple

from ...errors import NotModelled
from ..database import Refused
from . import values
from .constants import CONSTANTS, REVERSED

_KINDS = {"resource": "RSC"}
_OPERATORS = {"=": "SET", "": "UNSET", "+=": "INCR", "-=": "DECR"}


class _ReadOnly:
    def __setattr__(self, name: str, value: Any) -> None:
        raise values.BadAttributeValueError(f"'{name}' attribute in the {type(self).__name__} object is readonly")


class server_attribute(_ReadOnly):
    """One setting of a qmgr request, as a management hook sees it. No request from a client has flags."""

    _FIELDS = ("name", "resource", "value", "op", "flags", "sisters")

    def __init__(self, key: str, operator: str, value: str) -> None:
        name, _, resource = key.partition(".")
        number = CONSTANTS["BATCH_OP_" + _OPERATORS[operator]]
        vars(self).update(zip(self._FIELDS, (name, resource or None, value, number, 0, [])))

    def tup(self) -> Tuple[Any, ...]:
        return tuple(getattr(self, field) for field in self._FIELDS)

    def __str__(self) -> str:
        return ":".join(f"{field}={getattr(self, field)}" for field in self._FIELDS)

    def extract_flags_str(self) -> Sequence[Any]:
        return []

    extract_flags_int = extract_flags_str


class management(_ReadOnly):
    """A qmgr request, as a management hook sees it.

    `verb` and `kind` are qmgr's words. Each of the `settings` is an attribute, an operator and a value.

    They are None where they are not modelled.
    """

    cmd: int
    objtype: int
    objname: str
    _attribs: Optional[List[server_attribute]]

    def __init__(
        self,
        verb: str,
        kind: str,
        name: str,
        settings: Optional[Sequence[Tuple[str, str, str]]],
        refusal: Optional[Refused],
    ) -> None:
        vars(self).update(
            cmd=CONSTANTS["MGR_CMD_" + verb.upper()],
            objtype=CONSTANTS["MGR_OBJ_" + _KINDS.get(kind, kind.upper())],
            objname=name,
            request_time=int(time.time()),
            reply_code=refusal.code if refusal else 0,
            reply_auxcode=0,
            reply_choice=CONSTANTS["BRP_CHOICE_Text" if refusal else "BRP_CHOICE_NULL"],
            reply_text=str(refusal) if refusal else None,
            _attribs=None if settings is None else [server_attribute(*each) for each in settings],
        )

    @property
    def attribs(self) -> List[server_attribute]:
        if self._attribs is None:
            raise NotModelled("the attributes with which the server creates the queue of a reservation")
        return self._attribs

    def __str__(self) -> str:
        return f"{REVERSED['REVERSE_MGR_CMDS'][self.cmd]}:{REVERSED['REVERSE_MGR_OBJS'][self.objtype]}:{self.objname}"
