"""Lists of resources, such as a job's Resource_List."""

from typing import Any, Callable, Dict, List, Mapping

from ...errors import NotModelled
from .. import texts
from . import values
from .scope import Scope

Setter = Callable[[str, Any], None]


class pbs_resource:
    """A list of resources, as a hook sees it.

    One that came from the server's own records is `lazy`: `keys()` and attributes find it empty until it is indexed.
    `permit` raises unless it may be changed, and `record` is told of each change.
    """

    _scope: Scope
    _texts: Mapping[str, str]
    _values: Dict[str, Any]
    _is_loaded: bool
    _permit: Callable[[], None]
    _record: Setter

    def __init__(
        self, scope: Scope, given: Mapping[str, str], *, lazy: bool, permit: Callable[[], None], record: Setter
    ) -> None:
        vars(self).update(_scope=scope, _texts=given, _values={}, _is_loaded=False, _permit=permit, _record=record)
        if not lazy:
            self._load(as_text=False)

    def _load(self, as_text: bool) -> None:
        if not self._is_loaded:
            vars(self)["_is_loaded"] = True
            self._values.update({name: text if as_text else self._typed(name) for name, text in self._texts.items()})

    def _typed(self, name: str) -> Any:
        """Return a resource's value in the class of its type.

        A value that cannot be read is marked as such, and raises an exception only if the hook asks for it.
        """
        database = self._scope.database
        text = self._texts[name]
        if not text or text.startswith("@") or not database.has_resource(name):
            return text
        try:
            return values.RESOURCE_TYPES[database.kind(name)](text)
        except (ValueError, TypeError, values.BadResourceValueError, values.BadAttributeValueError):
            return _Unreadable(text)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"'pbs_resource' object has no attribute '{name}'")
        value = self._values.get(name)
        if isinstance(value, _Unreadable):
            raise NotModelled(f"reading {name}={value}, which is not of that resource's type")
        return value

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError("getattr(): attribute name must be string")
        self._load(self._scope.as_text)
        return self.__getattr__(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self._load(self._scope.as_text)
        self.__setattr__(name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        database = self._scope.database
        defined = database.defined(name)
        if defined is None and not self._scope.on_mom:
            raise values.UnsetResourceNameError(f"resource attribute '{name}' not found")
        self._permit()
        if value is None:
            value = ""
        elif defined == "vnode" and not self._scope.on_mom:
            value = _name_of_vnode(value)
        elif defined:
            try:
                value = values.converted(value, values.RESOURCE_TYPES[database.kind(defined)])
            except TypeError as error:
                problem = f"value for class <pbs_resource> attribute <{defined}> {error}"
                raise values.BadResourceValueTypeError(problem) from None
        self._values[defined or name] = value
        self._record(defined or name, value)

    def __contains__(self, name: str) -> bool:
        return self._scope.database.has_resource(name) or (self._scope.on_mom and name in self._values)

    def keys(self) -> List[str]:
        return [name for name in self._scope.database.resource_names() if name in self._values]

    def __str__(self) -> str:
        if self._is_loaded:
            shown = {name: str(self._values[name]) for name in [*self.keys(), *self._values]}
        else:
            shown = dict(sorted(self._texts.items(), key=lambda pair: pair[0].lower()))
        return ",".join(f"{name}={_quoted(text)}" for name, text in shown.items())


def _name_of_vnode(value: Any) -> str:
    """Return the name of the vnode that a hook has given as the resource `vnode`.

    For that resource PBS takes only the object of a vnode, so a string is refused.
    """
    if isinstance(value, str):
        problem = "value for class <pbs_resource> attribute <vnode> must be 'None' or '_vnode'"
        raise values.BadResourceValueTypeError(problem)
    return str(value)


class _Unreadable(str):
    pass


def _quoted(text: str) -> str:
    return f'"{text}"' if "," in text and '"' not in text else text


class vchunk:
    """One vnode's share of an `exec_vnode`."""

    def __init__(self, scope: Scope, vnode: str, given: Mapping[str, str]) -> None:
        self.vnode_name = vnode
        self.chunk_resources = pbs_resource(scope, given, lazy=False, permit=_refuse, record=lambda *_: None)


def _refuse() -> None:
    raise NotModelled("changing the resources of a chunk of an exec_vnode")


class exec_vnode(values.Text):
    """A job's `exec_vnode`, as a hook sees it. It has one of its `chunks` for each vnode, and not for each chunk."""

    def __init__(self, scope: Scope, text: str) -> None:
        super().__init__(text)
        self.chunks = [vchunk(scope, *share) for group in texts.exec_chunks(text) for share in group]
