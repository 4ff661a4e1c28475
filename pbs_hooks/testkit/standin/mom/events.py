"""The MoMs' events, and what comes of their hooks' changes."""

from typing import Any, Dict, Generator, Iterable, List, Mapping, Optional

import attr

from ...errors import NotModelled
from .. import logs, texts
from ..api import values, views
from ..api.event import Event
from ..database import AVAILABLE, USED, Attributes, Database, Refused, changed, section
from ..hooks import vnode_lists
from ..hooks.children import Child
from ..hooks.runner import Failed, Hooks
from ..hosts import Host
from . import sights
from .runs import Part

_TYPES = {values.size: "size", bool: "boolean", values.pbs_bool: "boolean", int: "long", float: "float"}
# What the server makes of a resource that a MoM's hook has set to None.
_ZEROS = {"long": "0", "float": "0", "size": "0b", "boolean": "False"}
_OFFLINED = "offlined by hook '{}' due to hook error"
_HAVE_FAIL_ACTIONS = ("execjob_begin", "execjob_prologue", "exechost_startup")
_REQUESTOR = "pbs_mom"


@attr.define
class Outcome:
    """What all the hooks of an event have done.

    It is plain data, since that of execjob_launch comes from another process.
    """

    event: str
    accepted: bool = True
    failed_hook: str = ""
    wish: str = ""
    has_other_program: bool = False
    pruned: Attributes = attr.Factory(dict)
    jobs: Dict[str, Attributes] = attr.Factory(dict)
    vnodes: Dict[str, Attributes] = attr.Factory(dict)
    new_resources: Dict[str, str] = attr.Factory(dict)


class Events:
    """Fires the hooks of a MoM, and applies what they have changed."""

    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks

    def has(self, kind: str) -> bool:
        return bool(self._hooks.of(kind))

    def job_event(self, kind: str, part: Part, **more: Any) -> Event:
        scope = self._hooks.scope(kind, part.host)
        vnodes = sights.vnodes_of_job(scope, part)
        if kind in ("execjob_prologue", "execjob_launch"):
            more["vnode_list_fail"] = dict(sights.failed_vnodes(part, vnodes))
        return Event(scope, _REQUESTOR, job=sights.job_view(scope, part), vnode_list=vnodes, **more)

    def fire_for(self, kind: str, part: Part, **more: Any) -> Outcome:
        outcome = self.fire(self.job_event(kind, part, **more)) if self.has(kind) else Outcome(kind)
        self.apply(outcome, part.host, [part])
        return outcome

    def fire(self, event: Event) -> Outcome:
        try:
            self._hooks.fire(event)
        except Refused as refusal:
            return self._outcome(event, refusal)
        return self._outcome(event, None)

    def fire_in_background(self, kind: str, part: Part) -> Generator[None, None, Outcome]:
        """Run the hooks of a job's event in children, apply their changes, and return the outcome.

        It yields while a hook sleeps, so that all else goes on.
        """
        if not self.has(kind):
            return Outcome(kind)
        event = self.job_event(kind, part)
        verdicts: List[Optional[Refused]] = [None]
        for name in self._hooks.of(kind):
            if verdicts[-1] is None and name in self._hooks.of(kind):
                yield from self._hooks.start_child(name, event, verdicts.append).steps()
        outcome = self._outcome(event, verdicts[-1])
        self.apply(outcome, part.host, [part])
        return outcome

    def start_up(self, host: Host) -> None:
        if self.has("exechost_startup"):
            scope = self._hooks.scope("exechost_startup", host)
            self.apply(self.fire(Event(scope, _REQUESTOR, vnode_list=sights.vnodes_of_host(scope))), host, [])

    def start_periodic(self, name: str, host: Host, parts: List[Part]) -> Child:
        scope = self._hooks.scope("exechost_periodic", host)
        jobs = {part.job.id: sights.job_view(scope, part) for part in parts}
        event = Event(scope, _REQUESTOR, vnode_list=sights.vnodes_of_host(scope), job_list=jobs)

        def conclude(refusal: Optional[Refused]) -> None:
            if isinstance(refusal, Failed):
                host.log(
                    logs.DEBUG2, "Hook", name, f"Non-zero exit status {refusal.status} encountered for periodic hook"
                )
                host.log(logs.DEBUG2, "Hook", name, f"exechost_periodic request rejected by '{name}'")
            self.apply(self._outcome(event, refusal), host, parts)

        return self._hooks.start_child(name, event, conclude)

    def _outcome(self, event: Event, refusal: Optional[Refused]) -> Outcome:
        """Collect what the hooks of an event have decided and changed.

        A hook's changes count even if it rejects, but not if it fails.
        """
        outcome = Outcome(event._scope.event, accepted=refusal is None)
        if refusal and "job" in event._param:
            event._scope.host.log(logs.JOB, "Job", event.job.id, getattr(refusal, "logged", str(refusal)))
        if isinstance(refusal, Failed):
            outcome.failed_hook = refusal.hook
            return outcome
        for job in event._param.get("job_list", {}).values():
            if job._wish:
                raise NotModelled(f"job.{job._wish} in a hook for exechost_periodic")
            outcome.jobs[job.id] = views.changes_of(job)
        if "job" in event._param:
            outcome.jobs[event.job.id] = views.changes_of(event.job)
            outcome.wish = event.job._wish
            outcome.pruned = event.job._pruned
        for name, vnode in event.vnode_list.items():
            outcome.vnodes[name] = views.changes_of(vnode)
            for resource, value in section(vnode._changes, AVAILABLE).items():
                if not self._database.has_resource(resource):
                    outcome.new_resources[resource] = _TYPES.get(type(value), "string")
        return outcome

    def apply(self, outcome: Outcome, host: Host, parts: Iterable[Part]) -> None:
        """Apply what a MoM's hooks have changed to the resources, vnodes and jobs, and carry out any fail_action.

        `parts` are those of the jobs that the hooks have seen.
        """
        for name, kind in outcome.new_resources.items():
            self._database.resources.setdefault(name, {"type": kind, "flag": "hm"})
        for name, changes in outcome.vnodes.items():
            if changes and self._may_change(host, name, outcome.event):
                self._change_vnode(host, name, changes)
        for part in parts if outcome.event != "execjob_end" else ():  # By then the server has had the obituary.
            self._change_job(part, outcome.jobs.get(part.job.id, {}))
        if outcome.event in _HAVE_FAIL_ACTIONS:
            self._act_on_failure(outcome, host)

    def _may_change(self, host: Host, vnode: str, event: str) -> bool:
        """Say whether a hook on this host may change the vnode. If the vnode is new, make it first."""
        database = self._database
        if vnode not in database.nodes:
            if not event.startswith("exechost"):
                raise NotModelled(f"a new vnode in a hook for {event}")
            database.add_vnode(vnode, host, {AVAILABLE + "host": host.name})
            database.logs.server(logs.SYSTEM, "Node", host.name, f"autocreated vnode {vnode}")
        if database.host_of(vnode) is host or not event.startswith("exechost"):
            return True
        refusal = f"Not allowed to update vnode '{vnode}', as it is owned by a different mom"
        database.logs.server(logs.DEBUG2, "Node", host.name, refusal)
        return False

    def _change_vnode(self, host: Host, name: str, changes: Attributes) -> None:
        database = self._database
        zeros = {}
        for resource, text in section(changes, AVAILABLE).items():
            kind = database.kind(resource)
            if not text and kind in _ZEROS and (kind != "float" or AVAILABLE + resource in database.nodes[name]):
                zeros[AVAILABLE + resource] = _ZEROS[kind]
            update = f"Updated vnode {name}'s resource {AVAILABLE}{resource}={text} per mom hook request"
            database.logs.server(logs.DEBUG2, "Node", host.name, update)
        vnode_lists.save(database, name, {**changes, **zeros})

    def _change_job(self, part: Part, changes: Mapping[str, str]) -> None:
        """Apply what a hook on one MoM has set on a job.

        A comment stays on the MoM. What a sister has used counts when the job ends.
        """
        database = self._database
        part.variables = changes.get("Variable_List", part.variables)
        part.job.change({key: text for key, text in changes.items() if not key.startswith(("comment", USED))})
        for name, text in section(changes, USED).items():
            is_defined = database.has_resource(name)
            stored = texts.normal(database.kind(name), text) if text and is_defined else text
            part.used = changed(part.used, {name: stored})
            if is_defined and part.is_first:
                part.job.change({USED + name: stored})

    def _act_on_failure(self, outcome: Outcome, host: Host) -> None:
        database = self._database
        if outcome.failed_hook:
            actions = database.hooks[outcome.failed_hook]["fail_action"]
            database.cycle_ended |= "scheduler_restart_cycle" in actions
            for name in database.vnodes_on(host) if "offline_vnodes" in actions else ():
                vnode_lists.save(database, name, {"state": "offline", "comment": _OFFLINED.format(outcome.failed_hook)})
        elif outcome.accepted and outcome.event == "exechost_startup" and self._clears_vnodes():
            for name in database.vnodes_on(host):
                if database.nodes[name].get("comment", "").startswith(_OFFLINED.partition("{")[0]):
                    vnode_lists.save(database, name, {"state": "free", "comment": ""})

    def _clears_vnodes(self) -> bool:
        actions = (self._database.hooks[name]["fail_action"] for name in self._hooks.of("exechost_startup"))
        return any("clear_vnodes_upon_recovery" in each for each in actions)
