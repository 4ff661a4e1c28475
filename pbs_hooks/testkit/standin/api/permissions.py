"""What a hook may set in each event. A refusal is the exception that PBS raises."""

from ...errors import NotModelled
from ...names import words
from .constants import MOM_EVENTS
from .values import BadAttributeValueError

# What a user or a hook can give a job or a reservation, and the stand-in then treats as PBS does.
JOB_SETTINGS = words(
    "Job_Name Account_Name Checkpoint depend Error_Path Execution_Time group_list Hold_Types Join_Path "
    "Keep_Files Mail_Points Mail_Users no_stdio_sockets Output_Path Priority Remove_Files Rerunable "
    "Resource_List Shell_Path_List sandbox comment umask project topjob_ineligible release_nodes_on_stageout "
    "tolerate_node_failures run_count array_indices_submitted"
)
RESERVATION_SETTINGS = words(
    "Reserve_Name reserve_start reserve_end reserve_duration Resource_List Authorized_Users Authorized_Groups "
    "Account_Name Mail_Points Mail_Users"
)
# PBS lets hooks set these too.
_OTHER_SETTINGS = words(
    "stagein stageout User_List Submit_arguments Submit_Host executable argument_list node_set "
    "credential_id create_resv_from_job max_run_subjobs Authorized_Hosts Priority group_list qmove "
    "reserve_standing reserve_rrule reserve_index reserve_count reserve_execvnodes reserve_timezone "
    "delete_idle_time reserve_job"
)
_IN_RUNJOB = ("Hold_Types", "Execution_Time", "project", "Error_Path", "Output_Path", "Resource_List", "depend")
_OF_A_JOB_ON_A_MOM = ("resources_used", "Hold_Types", "Execution_Time", "comment")
_OF_A_VNODE = ("resources_available", "state", "comment")


def check(event: str, kind: str, name: str) -> None:
    """Raise unless a hook for this event may set `name` on an object that came with the event.

    `name` is an attribute's, or that of a list of resources.
    """
    if event in ("queuejob", "postqueuejob", "modifyjob", "resvsub", "modifyresv"):
        _check_request(event, kind, name)
    elif event in ("movejob", "runjob"):
        if name not in (_IN_RUNJOB if event == "runjob" else ("queue",)):
            raise AssertionError(f"Cannot set the job's {name} under {event.upper()} event")
    elif event in (*MOM_EVENTS, "periodic"):
        if name not in {"job": _OF_A_JOB_ON_A_MOM, "vnode": _OF_A_VNODE}.get(kind, ()):
            raise NotModelled(f"setting {kind}.{name} in a hook for {event}")
    else:
        raise BadAttributeValueError(f"attribute '{name}' is part of a readonly object")


def _check_request(event: str, kind: str, name: str) -> None:
    if name in (JOB_SETTINGS if kind == "job" else RESERVATION_SETTINGS) or (event, name) == ("queuejob", "queue"):
        return
    if name in _OTHER_SETTINGS:
        raise NotModelled(f"setting {kind}.{name}")
    raise BadAttributeValueError(f"{kind} attribute '{name}' is readonly")
