"""The MoM's events, and what comes of their hooks' changes."""

from typing import Any, Dict, Mapping, Optional

import attr

from ...errors import NotModelled
from .. import logs, texts
from ..api import values, views
from ..api.event import Event
from ..database import AVAILABLE, HOST, USED, Attributes, Database, Record, Refused, section
from ..hooks import vnode_lists
from ..hooks.children import Child
from ..hooks.runner import Failed, Hooks
from . import sights

_TYPES = {values.size: "size", bool: "boolean", values.pbs_bool: "boolean", int: "long", float: "float"}
# What the server makes of a resource that a MoM's hook has set to None.
_ZEROS = {"long": "0", "float": "0", "size": "0b", "boolean": "False"}
_OFFLINED = "offlined by hook '{}' due to hook error"
_HAVE_FAIL_ACTIONS = ("execjob_begin", "execjob_prologue", "exechost_startup")


@attr.define
class Outcome:
    """Of all the hooks of an event. It is plain data, since that of execjob_launch comes from another process.

    `jobs` and `vnodes` have the changes to each, `wish` is what was asked for the event's job, and `new_resources` has
    the type of each resource that was set and is not defined.
    """

    event: str
    accepted: bool = True
    failed_hook: str = ""
    wish: str = ""
    jobs: Dict[str, Attributes] = attr.Factory(dict)
    vnodes: Dict[str, Attributes] = attr.Factory(dict)
    new_resources: Dict[str, str] = attr.Factory(dict)


class Events:
    def __init__(self, database: Database, hooks: Hooks) -> None:
        self._database = database
        self._hooks = hooks

    def has(self, kind: str) -> bool:
        return bool(self._hooks.of(kind))

    def job_event(self, kind: str, job: Record, **more: Any) -> Event:
        scope = self._hooks.scope(kind)
        if kind in ("execjob_prologue", "execjob_launch"):
            more["vnode_list_fail"] = {}
        view = sights.job_view(scope, job)
        return Event(scope, "pbs_mom", job=view, vnode_list=sights.vnodes_of_job(scope, job), **more)

    def fire_for(self, kind: str, job: Record) -> Outcome:
        outcome = self.fire(self.job_event(kind, job)) if self.has(kind) else Outcome(kind)
        self.apply(outcome)
        return outcome

    def fire(self, event: Event) -> Outcome:
        try:
            self._hooks.fire(event)
        except Refused as refusal:
            if "job" in event._param:
                self._database.logs.mom(logs.JOB, "Job", event.job.id, str(refusal))
            return self._outcome(event, refusal)
        return self._outcome(event, None)

    def start_up(self) -> None:
        if self.has("exechost_startup"):
            scope = self._hooks.scope("exechost_startup")
            self.apply(self.fire(Event(scope, "pbs_mom", vnode_list=sights.vnodes_of_host(scope))))

    def start_periodic(self, name: str) -> Child:
        scope = self._hooks.scope("exechost_periodic")
        jobs = {job.id: sights.job_view(scope, job) for job in self._database.running()}
        event = Event(scope, "pbs_mom", vnode_list=sights.vnodes_of_host(scope), job_list=jobs)

        def conclude(refusal: Optional[Refused]) -> None:
            if isinstance(refusal, Failed):
                self._database.logs.mom(logs.DEBUG2, "Hook", name, f"exechost_periodic request rejected by '{name}'")
            self.apply(self._outcome(event, refusal))

        return self._hooks.start_child(name, event, conclude)

    def _outcome(self, event: Event, refusal: Optional[Refused]) -> Outcome:
        """A hook's changes count even if it rejects, but not if it fails."""
        outcome = Outcome(event._scope.event, accepted=refusal is None)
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
        for name, vnode in event.vnode_list.items():
            outcome.vnodes[name] = views.changes_of(vnode)
            for resource, value in section(vnode._changes, AVAILABLE).items():
                if not self._database.has_resource(resource):
                    outcome.new_resources[resource] = _TYPES.get(type(value), "string")
        return outcome

    def apply(self, outcome: Outcome) -> None:
        database = self._database
        for name, kind in outcome.new_resources.items():
            database.resources.setdefault(name, {"type": kind, "flag": "hm"})
        for name, changes in outcome.vnodes.items():
            if changes:
                self._change_vnode(name, changes, outcome.event)
        for name, changes in outcome.jobs.items():
            if name in database.jobs and outcome.event != "execjob_end":  # By then the server has had the obituary.
                self._change_job(database.jobs[name], changes)
        if outcome.event in _HAVE_FAIL_ACTIONS:
            self._act_on_failure(outcome)

    def _change_vnode(self, name: str, changes: Attributes, event: str) -> None:
        database = self._database
        if name not in database.nodes:
            if not event.startswith("exechost"):
                raise NotModelled(f"a new vnode in a hook for {event}")
            database.nodes[name] = {AVAILABLE + "host": HOST, AVAILABLE + "vnode": name}
        zeros = {}
        for resource in (resource for resource, text in section(changes, AVAILABLE).items() if not text):
            kind = database.kind(resource)
            if kind in _ZEROS and (kind != "float" or AVAILABLE + resource in database.nodes[name]):
                zeros[AVAILABLE + resource] = _ZEROS[kind]
        vnode_lists.save(database, name, {**changes, **zeros})

    def _change_job(self, job: Record, changes: Mapping[str, str]) -> None:
        """A comment stays on the MoM."""
        database = self._database
        job.change({key: text for key, text in changes.items() if key != "comment"})
        for name, text in section(changes, USED).items():
            if not database.has_resource(name):
                raise NotModelled(f"resources_used.{name}, which is not defined")
            job.change({USED + name: text and texts.normal(database.kind(name), text)})
            job.used_by_hooks.add(name)

    def _act_on_failure(self, outcome: Outcome) -> None:
        database = self._database
        if outcome.failed_hook:
            actions = database.hooks[outcome.failed_hook]["fail_action"]
            database.cycle_ended |= "scheduler_restart_cycle" in actions
            for name in database.nodes if "offline_vnodes" in actions else ():
                vnode_lists.save(database, name, {"state": "offline", "comment": _OFFLINED.format(outcome.failed_hook)})
        elif outcome.accepted and outcome.event == "exechost_startup" and self._clears_vnodes():
            for name, vnode in database.nodes.items():
                if vnode.get("comment", "").startswith(_OFFLINED.partition("{")[0]):
                    vnode_lists.save(database, name, {"state": "free", "comment": ""})

    def _clears_vnodes(self) -> bool:
        actions = (self._database.hooks[name]["fail_action"] for name in self._hooks.of("exechost_startup"))
        return any("clear_vnodes_upon_recovery" in each for each in actions)
