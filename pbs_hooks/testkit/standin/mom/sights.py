"""What a MoM's hooks see of jobs and vnodes, which is less than the server has."""

from typing import Dict, Iterable, Optional, Tuple

from ...errors import NotModelled
from ...names import words
from .. import status, texts
from ..api import views
from ..api.scope import Scope
from ..database import ASSIGNED, AVAILABLE, RESOURCES, USED, VERSION, Attributes, Database
from ..hosts import HARDWARE
from . import releasing
from .runs import Part

_SENT = words(
    "group_list Job_Name Job_Owner queue server Account_Name Checkpoint Error_Path exec_host2 exec_vnode interactive "
    "Join_Path Keep_Files Remove_Files Output_Path schedselect Shell_Path_List sandbox umask "
    "euser egroup hashname run_count run_version project Submit_Host array_id array_index executable "
    "argument_list no_stdio_sockets tolerate_node_failures stime session_id jobdir Exit_status"
)
_ONLY_ON_THE_FIRST = ("session_id", "jobdir", "Exit_status", USED)
_NOT_SENT = ("select", "nodect", "mpiprocs", "ompthreads", "nodes", "soft_walltime", "software")
_AT_THE_END = ("execjob_epilogue", "execjob_end")


class MomJob(views.Job):
    """A job, as a MoM's hook sees it.

    `_wish` is "rerun" or "delete" once a hook has called that, and `_pruned` has what `release_nodes` changes.
    """

    _part: Part
    _wish = ""
    _pruned: Attributes = {}

    def in_ms_mom(self) -> bool:
        return self._part.is_first

    def rerun(self) -> None:
        vars(self).setdefault("_wish", "rerun")

    def delete(self) -> None:
        vars(self)["_wish"] = "delete"

    def release_nodes(self, node_list: object = None, keep_select: object = None) -> Optional[views.Job]:
        run = self._part.run
        if self._scope.event not in ("execjob_prologue", "execjob_launch"):
            return None
        if not run.tolerates_failures:
            return self
        if node_list or not keep_select or self._pruned or not self._part.is_first or self._part.tasks_started:
            raise NotModelled("job.release_nodes, other than once with keep_select as the job starts on its first host")
        pruned = releasing.pruned(self._scope.database, run, str(keep_select))
        if pruned is None:
            return None
        vars(self)["_pruned"] = pruned
        for key in pruned.keys() & _SENT:
            self._before[key] = pruned[key]
            vars(self).pop(key, None)
        return self


def job_view(scope: Scope, part: Part) -> MomJob:
    """Make the job that a hook sees on this host. A sister is sent less than the first host."""
    sent = {key: text for key, text in part.job.attributes.items() if _is_sent(scope.database, key)}
    if not part.is_first:
        sent = {key: text for key, text in sent.items() if not key.startswith(_ONLY_ON_THE_FIRST)}
        sent.update({"Exit_status": "0"} if scope.event in _AT_THE_END else {})
    sent.update({USED + name: text for name, text in part.used.items()}, Variable_List=part.variables)
    sent["job_state"], sent["substate"] = _stage(scope.event, part)
    if scope.event == "execjob_begin" and part.is_first:
        del sent["stime"]
    view = MomJob(scope, part.job.id, sent, given=True)
    vars(view)["_part"] = part
    if scope.event != "execjob_begin":
        vars(view).update(_stdout_file=str(part.file("spool", ".OU")), _stderr_file=str(part.file("spool", ".ER")))
    return view


def _stage(event: str, part: Part) -> Tuple[str, str]:
    """Return the job's state and substate, as a hook for this event sees them on this MoM."""
    if part.is_first and event == "execjob_begin":
        return "T", "0"
    if part.is_first and event == "execjob_end":
        return "?", "58"
    if event in _AT_THE_END and not part.is_released:
        return "R" if part.run.is_aborted else "E", "50"
    return "R", "42" if part.tasks_started else "41"


def _is_sent(database: Database, key: str) -> bool:
    """Say whether the server sends this attribute of a job to its MoMs.

    The site's own resources are sent only if they have flag m.
    """
    if not key.startswith(RESOURCES):
        return key in _SENT or key.startswith(USED)
    name = key[len(RESOURCES) :]
    return "m" in database.flags(name) if name in database.resources else name not in _NOT_SENT


def vnodes_of_host(scope: Scope) -> Dict[str, views.Vnode]:
    names = dict.fromkeys([scope.host.name, *scope.host.declared])
    return {name: views.Vnode(scope, name, _reported(scope, name), given=True) for name in names}


def vnodes_of_job(scope: Scope, part: Part) -> Dict[str, views.Vnode]:
    """Return the `vnode_list` of a job's event: the vnodes on all its hosts, each with what the job has of it."""
    database = scope.database
    exec_vnode = part.job.attributes["exec_vnode"]
    vnodes = {name: _reported(scope, name) for name in [scope.host.name, *texts.vnodes_of(exec_vnode)]}
    for name in texts.vnodes_of(exec_vnode):
        host = database.host_of(name).name
        vnodes[name].update({ASSIGNED + "mem": "0kb", ASSIGNED + "ncpus": "0", ASSIGNED + "host": host})
    for (name, resource), amount in status.assigned(database, [exec_vnode]).items():
        vnodes[name][ASSIGNED + resource] = texts.written(database.kind(resource), amount)
    return {name: views.Vnode(scope, name, attributes, given=True) for name, attributes in vnodes.items()}


def failed_vnodes(part: Part, vnodes: Dict[str, views.Vnode]) -> Iterable[Tuple[str, views.Vnode]]:
    """Pick the vnodes of the job's sisters that have failed. Only the first host knows of them."""
    failed = part.run.failed if part.is_first else []
    return ((name, view) for name, view in vnodes.items() if view._scope.database.host_of(name) in failed)


def _reported(scope: Scope, name: str) -> Attributes:
    """Return the attributes of a vnode that the MoM itself knows, and shows to its hooks.

    What qmgr has set is not among them, and neither is the vnode's state.
    """
    if name != scope.host.name:
        return dict(scope.host.declared.get(name, {})) if scope.event.startswith("exechost") else {}
    hardware = {AVAILABLE + key: text for key, text in HARDWARE.items()}
    if scope.event == "exechost_startup":
        del hardware[AVAILABLE + "arch"]
        return hardware
    return {**hardware, "pbs_version": VERSION, "pcpus": HARDWARE["ncpus"]}
