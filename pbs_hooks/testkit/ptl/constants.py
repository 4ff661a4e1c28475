"""PTL's constants. Their values here are the words of PBS's commands."""

from typing import Dict

from ..names import words

EQ = "=="
NE = "!="
LT = "<"
LE = "<="
GT = ">"
GE = ">="
MATCH = "containing"
MATCH_RE = "matching"
SET = "set"
UNSET = "unset"
INCR = "+="
DECR = "-="
PTL_AND = "and"
PTL_OR = "or"

_OBJECTS = {
    "SERVER": "server",
    "QUEUE": "queue",
    "JOB": "job",
    "NODE": "node",
    "VNODE": "node",
    "HOST": "host",
    "RESV": "resv",
    "RSC": "resource",
    "SCHED": "sched",
    "HOOK": "hook",
    "PBS_HOOK": "pbshook",
}
# ATTR_ and one of these is that attribute's own name.
_PLAIN = words(
    "depend sandbox stagein stageout umask block max_run_subjobs ctime estimated resv_nodes mtime qtime jobdir euser "
    "egroup project hashname substate queue server resv max_run max_run_res max_run_soft max_run_res_soft comment "
    "array array_id array_index array_state_count array_indices_submitted array_indices_remaining etime run_version "
    "stime obittime executable eligible_time accrue_type topjob_ineligible tolerate_node_failures "
    "create_resv_from_job max_queued max_queued_res queued_jobs_threshold queued_jobs_threshold_res managers "
    "operators mailer scheduling job_sort_formula backfill_depth job_requeue_timeout python_restart_max_hooks "
    "python_restart_max_objects python_restart_min_interval sync_mom_hookfiles_timeout partition job_run_wait "
    "max_job_sequence_id has_runjob_hook power_provisioning rpp_retry rpp_highwater"
)
# The others, each with the attribute that it stands for.
_SHORT = words(
    "a:Execution_Time A:Account_Name c:Checkpoint e:Error_Path g:group_list h:Hold_Types j:Join_Path "
    "J:array_indices_submitted k:Keep_Files l:Resource_List m:Mail_Points M:Mail_Users N:Job_Name o:Output_Path "
    "p:Priority q:destination r:Rerunable R:Remove_Files S:Shell_Path_List u:User_List v:Variable_List V:-V W:-W "
    "inter:interactive name:Job_Name owner:Job_Owner state:job_state used:resources_used exechost:exec_host "
    "execvnode:exec_vnode session:session_id SchedSelect:schedselect runcount:run_count exit_status:Exit_status "
    "submit_arguments:Submit_arguments submit_host:Submit_Host Arglist:argument_list nodemux:no_stdio_sockets "
    "relnodes_on_stageout:release_nodes_on_stageout released:resources_released rel_list:resource_released_list "
    "resv_start:reserve_start resv_end:reserve_end resv_duration:reserve_duration resv_state:reserve_state "
    "resv_substate:reserve_substate resv_name:Reserve_Name resv_owner:Reserve_Owner resv_rrule:reserve_rrule "
    "resv_timezone:reserve_timezone resv_standing:reserve_standing resv_count:reserve_count resv_idx:reserve_index "
    "resv_retry:reserve_retry resv_job:reserve_job convert:qmove del_idle_time:delete_idle_time "
    "auth_u:Authorized_Users auth_g:Authorized_Groups auth_h:Authorized_Hosts enable:enabled start:started "
    "qtype:queue_type total:total_jobs count:state_count fromroute:from_route_only routedest:route_destinations "
    "routeheld:route_held_jobs routewait:route_waiting_jobs acluren:acl_user_enable acluser:acl_users "
    "aclgren:acl_group_enable aclgroup:acl_groups aclhten:acl_host_enable aclhost:acl_hosts aclroot:acl_roots "
    "maxque:max_queuable maxrun:max_running maxuserrun:max_user_run maxgrprun:max_group_run "
    "maxarraysize:max_array_size rescavail:resources_available rescassn:resources_assigned rescdflt:resources_default "
    "rescmax:resources_max rescmin:resources_min DefaultChunk:default_chunk dfltque:default_queue "
    "dfltqsubargs:default_qsub_arguments logevents:log_events mailfrom:mail_from nodefailrq:node_fail_requeue "
    "queryother:query_other_jobs schediteration:scheduler_iteration status:server_state FlatUID:flatuid "
    "version:pbs_version SvrHost:server_host NodeGroupEnable:node_group_enable NodeGroupKey:node_group_key "
    "EligibleTimeEnable:eligible_time_enable JobHistoryEnable:job_history_enable "
    "JobHistoryDuration:job_history_duration NODE_state:state NODE_Mom:Mom NODE_Host:Host NODE_Port:Port "
    "NODE_jobs:jobs NODE_resvs:resv NODE_pcpus:pcpus NODE_ntype:ntype NODE_Sharing:sharing RESC_TYPE:type "
    "RESC_FLAG:flag"
)
OTHERS: Dict[str, object] = {
    **_OBJECTS,
    **{f"MGR_OBJ_{name}": word for name, word in _OBJECTS.items()},
    **{f"MGR_CMD_{word.upper()}": word for word in words("create delete set unset list print import export")},
    **{f"ATTR_{name}": name for name in _PLAIN},
    **{"ATTR_" + pair.partition(":")[0]: pair.partition(":")[2] for pair in _SHORT},
    "USER_HOLD": "u",
    "OTHER_HOLD": "o",
    "SYSTEM_HOLD": "s",
    "DELJOB_FORCE": "force",
}
