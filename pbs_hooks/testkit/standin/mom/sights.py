"""What a MoM's hooks see of jobs and vnodes, which is less than the server has."""

from typing import Dict, Optional

from ...errors import NotModelled
from ...names import words
from .. import status, texts
from ..api import views
from ..api.scope import Scope
from ..database import ASSIGNED, AVAILABLE, HOST, RESOURCES, USED, VERSION, Attributes, Database, Record

_SENT = words(
    "group_list Job_Name Job_Owner queue server Account_Name Checkpoint Error_Path exec_host2 exec_vnode interactive "
    "Join_Path Keep_Files Remove_Files Output_Path schedselect Shell_Path_List sandbox umask Variable_List "
    "euser egroup hashname run_count run_version project Submit_Host array_id array_index executable "
    "argument_list no_stdio_sockets tolerate_node_failures stime session_id jobdir Exit_status"
)
_NOT_SENT = ("select", "nodect", "mpiprocs", "ompthreads", "nodes", "soft_walltime", "software")
# The job's state and substate in each event.
_STAGES = {
    "execjob_begin": ("T", "0"),
    "execjob_prologue": ("R", "41"),
    "execjob_launch": ("R", "41"),
    "execjob_epilogue": ("E", "50"),
    "execjob_end": ("?", "58"),
}


class MomJob(views.Job):
    """`_wish` is "rerun" or "delete" once a hook has called that."""

    _wish = ""

    def in_ms_mom(self) -> bool:
        return True

    def rerun(self) -> None:
        vars(self).setdefault("_wish", "rerun")

    def delete(self) -> None:
        vars(self)["_wish"] = "delete"

    def release_nodes(self, node_list: object = None, keep_select: object = None) -> Optional[views.Job]:
        if self._scope.event not in ("execjob_prologue", "execjob_launch"):
            return None
        if self._before.get("tolerate_node_failures") in ("job_start", "all"):
            raise NotModelled("job.release_nodes")
        return self


def job_view(scope: Scope, job: Record) -> MomJob:
    database = scope.database
    sent = {key: text for key, text in job.attributes.items() if _is_sent(database, key)}
    sent["job_state"], sent["substate"] = _STAGES.get(scope.event, ("R", "42"))
    if scope.event == "execjob_begin":
        del sent["stime"]
    view = MomJob(scope, job.id, sent, given=True)
    if scope.event != "execjob_begin":
        output = database.home / "spool" / job.id
        vars(view).update(_stdout_file=f"{output}.OU", _stderr_file=f"{output}.ER")
    return view


def _is_sent(database: Database, key: str) -> bool:
    """The site's own resources are sent only if they have flag m."""
    if not key.startswith(RESOURCES):
        return key in _SENT or key.startswith(USED)
    name = key[len(RESOURCES) :]
    return "m" in database.flags(name) if name in database.resources else name not in _NOT_SENT


def vnodes_of_host(scope: Scope) -> Dict[str, views.Vnode]:
    names = dict.fromkeys([HOST, *scope.database.declared])
    return {name: views.Vnode(scope, name, _reported(scope, name), given=True) for name in names}


def vnodes_of_job(scope: Scope, job: Record) -> Dict[str, views.Vnode]:
    """Each with what the job has of it."""
    database = scope.database
    exec_vnode = job.attributes["exec_vnode"]
    vnodes = {name: _reported(scope, name) for name in [HOST, *texts.vnodes_of(exec_vnode)]}
    for name in texts.vnodes_of(exec_vnode):
        vnodes[name].update({ASSIGNED + "mem": "0kb", ASSIGNED + "ncpus": "0", ASSIGNED + "host": HOST})
    for (name, resource), amount in status.assigned(database, [exec_vnode]).items():
        vnodes[name][ASSIGNED + resource] = texts.written(database.kind(resource), amount)
    return {name: views.Vnode(scope, name, attributes, given=True) for name, attributes in vnodes.items()}


def _reported(scope: Scope, name: str) -> Attributes:
    """What qmgr has set is not here, and neither is the vnode's state."""
    database = scope.database
    if name != HOST:
        return dict(database.declared.get(name, {})) if scope.event.startswith("exechost") else {}
    hardware = {AVAILABLE + key: text for key, text in database.hardware.items()}
    if scope.event == "exechost_startup":
        del hardware[AVAILABLE + "arch"]
        return hardware
    return {**hardware, "pbs_version": VERSION, "pcpus": database.hardware["ncpus"]}
