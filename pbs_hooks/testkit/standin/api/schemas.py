"""The attributes of each kind of object, as a hook finds them."""

from typing import Any, Dict, FrozenSet, Mapping

import attr

from ...names import words
from . import constants
from .values import TEXTS, duration, hold_types, pbs_bool, pbs_int, pbs_str, select

# These stand for classes that need more than the text to make a value. `views.py` has them.
QUEUE = "queue"
SERVER = "server"
EXEC_VNODE = "exec_vnode"
RESV = "resv"
VARIABLES = "variables"
LIST = "list"


@attr.frozen
class Schema:
    """The attributes of one sort of object.

    `classes` has the class of each attribute whose value, or whose absence, is as in PBS.

    PBS would give a value for one that is `lacking`. A name in neither is an error in PBS too.
    """

    kind: str
    classes: Mapping[str, Any]
    lacking: FrozenSet[str]


def _each(names: str, of: Any) -> Dict[str, Any]:
    return dict.fromkeys(names.split(), TEXTS.get(of, of))


def _node_state(text: str) -> int:
    return sum(constants.NODE_STATES[state] for state in text.split(","))


def _flag(text: str) -> pbs_int:
    return pbs_int(text != "False")


_OF_REQUESTS = {
    **_each("Account_Name euser egroup hashname reserve_ID schedselect_orig node_set", pbs_str),
    **_each("ctime hop_count", pbs_int),
    **_each("Resource_List resources_used", LIST),
    **_each("group_list", "group_list"),
    **_each("User_List", "user_list"),
    **_each("Mail_Points", "mail_points"),
    **_each("Mail_Users", "email_list"),
    **_each("Priority", "priority"),
    "schedselect": select,
    "Variable_List": VARIABLES,
    "queue": QUEUE,
    "server": SERVER,
}
JOB = Schema(
    "job",
    {
        **_each("Job_Name", "name"),
        **_OF_REQUESTS,
        **_each("Job_Owner Submit_Host Submit_arguments comment exec_host2 jobdir array_id Remove_Files", pbs_str),
        **_each("executable argument_list tolerate_node_failures accounting_id alt_id credential_id", pbs_str),
        **_each("qtime etime stime obittime Execution_Time run_count run_version Exit_status substate", pbs_int),
        **_each("array_index umask max_run_subjobs forward_x11_port session_id", pbs_int),
        **_each("Rerunable array no_stdio_sockets topjob_ineligible release_nodes_on_stageout gui", pbs_bool),
        **_each("create_resv_from_job", pbs_bool),
        **_each("interactive block", _flag),
        **_each("Output_Path Error_Path", "path"),
        **_each("stagein stageout", "staging_list"),
        **_each("Checkpoint", "checkpoint"),
        **_each("Join_Path", "join_path"),
        **_each("Keep_Files", "keep_files"),
        **_each("Shell_Path_List", "path_list"),
        **_each("array_state_count", "state_count"),
        **_each("array_indices_submitted", "range"),
        **{name: TEXTS[name] for name in ("depend", "exec_host", "project", "sandbox")},
        "Hold_Types": hold_types,
        "job_state": lambda text: constants.JOB_STATES.get(text, -1),
        "exec_vnode": EXEC_VNODE,
        "resv": RESV,
    },
    words(
        "mtime estimated eligible_time accrue_type sample_starttime queue_rank queue_type cookie "
        "job_kill_delay Stageout_status history_timestamp array_indices_remaining resources_released "
        "resource_released_list exec_host_acct exec_host_orig exec_vnode_acct exec_vnode_deallocated "
        "exec_vnode_orig Resource_List_orig Resource_List_acct resources_used_acct resources_used_update "
        "failed_mom_list succeeded_mom_list sched_hint security alt_id2 last_context_refresh gridname cred "
        "prov_vnode forward_x11_cookie ptime credential_validity"
    ),
)
RESERVATION = Schema(
    "resv",
    {
        **_each("Reserve_Name", "name"),
        **_OF_REQUESTS,
        **_each(
            "Reserve_Owner resv_nodes qmove reserve_rrule reserve_execvnodes reserve_timezone reserve_job", pbs_str
        ),
        **_each("reserve_start reserve_end reserve_substate reserve_standing reserve_index reserve_count", pbs_int),
        **_each("interactive reserve_retry", pbs_int),
        **_each("reserve_duration delete_idle_time", duration),
        **_each("Authorized_Users Authorized_Groups Authorized_Hosts", "acl"),
        "reserve_state": lambda text: pbs_int(constants.RESERVATION_STATES[text]),
    },
    words("mtime partition reservation_Tag reserve_alter_revert reserve_standing_revert"),
)
VNODE = Schema(
    "vnode",
    {
        **_each("Mom jobs comment current_aoe current_eoe partition pnames maintenance_jobs", pbs_str),
        **_each("Port pcpus max_running max_user_run max_group_run vnode_pool", pbs_int),
        **_each("resv_enable no_multinode_jobs no_tasks provision_enable power_provisioning", pbs_bool),
        **_each("resources_available resources_assigned", LIST),
        **_each("pbs_version", "version"),
        **_each("Priority", pbs_int),
        "state": _node_state,
        "ntype": {"PBS": 0}.get,
        "sharing": {"default_shared": 1}.get,
        "queue": QUEUE,
    },
    words(
        "resv in_multivnode_host license license_info topology_info poweroff_eligible last_state_change_time "
        "last_used_time"
    ),
)
_OF_CONTAINERS = {
    **_each("comment require_cred", pbs_str),
    **_each("max_queued max_run max_run_soft queued_jobs_threshold", str),
    **_each("total_jobs max_running max_user_run max_group_run max_user_run_soft max_group_run_soft", pbs_int),
    **_each("max_array_size backfill_depth", pbs_int),
    **_each("acl_user_enable acl_host_enable require_cred_enable", pbs_bool),
    **_each("acl_users acl_hosts", "acl"),
    **_each("resources_available resources_default resources_max default_chunk", LIST),
    **_each("max_user_res max_group_res max_user_res_soft max_group_res_soft", LIST),
    **{name: TEXTS[name] for name in ("state_count", "node_group_key")},
}
_NOT_OF_CONTAINERS = "resources_assigned max_run_res max_run_res_soft max_queued_res queued_jobs_threshold_res"
QUEUE_SCHEMA = Schema(
    "queue",
    {
        "queue_type": {"Execution": 1, "Route": 2}.get,
        **_OF_CONTAINERS,
        **_each("enabled started from_route_only acl_group_enable hasnodes", pbs_bool),
        **_each("route_held_jobs route_waiting_jobs alt_router", pbs_bool),
        **_each("max_queuable kill_delay checkpoint_min route_retry_time route_lifetime", pbs_int),
        **_each("Priority", "priority"),
        **_each("acl_groups", "acl"),
        **_each("partition", pbs_str),
        **_each("route_destinations", "route_destinations"),
        "resources_min": LIST,
    },
    frozenset([*_NOT_OF_CONTAINERS.split(), "rendezvous_retry", "reserved_expedite", "reserved_sync"]),
)
SERVER_SCHEMA = Schema(
    "server",
    {
        "server_state": {"Idle": 0, "Scheduling": 0, "Active": 3}.get,
        **_OF_CONTAINERS,
        **_each("server_host mail_from", pbs_str),
        **_each("scheduling query_other_jobs flatuid resv_enable node_group_enable", pbs_bool),
        **_each("eligible_time_enable job_history_enable", pbs_bool),
        **_each("log_events node_fail_requeue python_restart_max_hooks sync_mom_hookfiles_timeout", pbs_int),
        **_each("scheduler_iteration python_restart_min_interval job_history_duration", duration),
        **_each("managers operators acl_roots acl_resv_users acl_resv_groups acl_resv_hosts", "acl"),
        **_each("default_qsub_arguments default_qdel_arguments", "args"),
        **_each("job_sort_formula", "job_sort_formula"),
        **_each("pbs_version", "version"),
        "default_queue": QUEUE,
    },
    frozenset(
        f"{_NOT_OF_CONTAINERS} mailer pnames acl_host_moms_enable acl_resv_host_enable acl_resv_group_enable "
        "acl_resv_user_enable resources_cost system_cost default_node node_pack rpp_retry rpp_highwater "
        "rpp_max_pkt_check pbs_license_info pbs_license_min pbs_license_max pbs_license_linger_time license_count "
        "reserve_retry_time reserve_retry_init provision_enable max_concurrent_provision provision_timeout "
        "resv_post_processing_time job_requeue_timeout python_restart_max_objects jobscript_max_size "
        "restrict_res_to_release_on_suspend power_provisioning show_hidden_attribs max_job_sequence_id "
        "has_runjob_hook acl_krb_realm_enable acl_krb_realms acl_krb_submit_realms cred_renew_enable cred_renew_tool "
        "cred_renew_period cred_renew_cache_period".split()
    ),
)
