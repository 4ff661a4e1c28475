#!/bin/bash -p
# nodefilter's $NF_BIND: gives this rank its processors, threads and GPUs, and becomes PROGRAM.
#
# It runs for every rank, so it starts no process but taskset. With -p, bash reads no startup file, and passes the
# user's exported functions on without running them. Our own variables begin with nf_, and those that this file does not
# set come from the host's map, which wrapper_map.py describes.
# shellcheck disable=SC2154

nf_say() {
    printf 'nodefilter: %s\n' "$*" >&2
}

# Becomes the program. As Open MPI does, this looks in the folders of --path, on the PATH and in the working folder.
nf_start() {
    local nf_path=$1 nf_folder nf_folders
    if [[ $1 != */* ]]; then
        IFS=: nf_split "${OMPI_exec_path:+$OMPI_exec_path:}$PATH:."
        for nf_folder in "${nf_folders[@]}"; do
            [[ -f ${nf_folder:-.}/$1 && -x ${nf_folder:-.}/$1 ]] && nf_path=${nf_folder:-.}/$1 && break
        done
    fi
    if compgen -e SHELLOPTS >/dev/null || compgen -e BASHOPTS >/dev/null; then
        nf_start_with_shell_options "$nf_path" "${@:2}"
    fi
    exec -a "$1" -- "$nf_path" "${@:2}"
}

# If the user has exported the shell's options, this bash has put its own in their place, and lets nobody assign them.
nf_start_with_shell_options() {
    local nf_entry nf_options=()
    while IFS= read -r -d '' nf_entry; do
        [[ $nf_entry == SHELLOPTS=* || $nf_entry == BASHOPTS=* ]] && nf_options+=("$nf_entry")
    done </proc/$$/environ
    # env would take a path with = in it for one more variable. With 0, nice only starts the program.
    [[ $1 == *=* ]] && set -- /usr/bin/nice -n 0 -- "$@"
    ((${#nf_options[@]})) && exec /usr/bin/env "${nf_options[@]}" "$@"
}

nf_split() {
    set -f
    # shellcheck disable=SC2206
    nf_folders=($1)
    set +f
}

nf_read_map() {
    local nf_host
    read -r nf_host </proc/sys/kernel/hostname
    nf_map=$nf_job_folder/map.$nf_host
    # shellcheck source=/dev/null
    [[ -r $nf_map ]] && . "$nf_map"
}

# Sets the numbers that the launcher has given to this rank. Some launchers leave out the sizes.
nf_read_rank() {
    if [[ $OMPI_COMM_WORLD_RANK ]]; then
        nf_rank=$OMPI_COMM_WORLD_RANK nf_world=$OMPI_COMM_WORLD_SIZE
        nf_local=$OMPI_COMM_WORLD_LOCAL_RANK nf_local_size=$OMPI_COMM_WORLD_LOCAL_SIZE
    elif [[ $MV2_COMM_WORLD_RANK ]]; then
        nf_rank=$MV2_COMM_WORLD_RANK nf_world=$MV2_COMM_WORLD_SIZE
        nf_local=$MV2_COMM_WORLD_LOCAL_RANK nf_local_size=$MV2_COMM_WORLD_LOCAL_SIZE
    elif [[ $PALS_RANKID ]]; then
        nf_rank=$PALS_RANKID nf_world=$PMI_SIZE nf_local=$PALS_LOCAL_RANKID nf_local_size=$PALS_LOCAL_SIZE
    else
        nf_rank=$PMI_RANK nf_world=$PMI_SIZE nf_local=$MPI_LOCALRANKID nf_local_size=$MPI_LOCALNRANKS
    fi
    # bash would take any other text in an array's subscript for an expression.
    [[ $nf_rank && $nf_rank$nf_world$nf_local$nf_local_size != *[!0-9]* ]]
}

# Sets nf_row by the rank's number in the whole launch.
nf_find_by_rank() {
    local nf_index
    for nf_index in "${!nf_ranks[@]}"; do
        [[ ${nf_ranks[nf_index]} == "$nf_rank" ]] && nf_row=${nf_rows[nf_index]} && return
    done
    false
}

# Sets nf_row, if this launch has the ranks on this host that nf_launch has described.
nf_find_in_launch() {
    if [[ $nf_local && ${nf_local_size:-${#nf_rows[@]}} == "${#nf_rows[@]}" ]]; then
        nf_row=${nf_rows[nf_local]}
        [[ $nf_row ]]
    else
        # Hydra counts a host's ranks anew each time that it comes back to the host.
        [[ ${nf_world:-$nf_size} == "$nf_size" ]] && nf_find_by_rank
    fi
}

# Sets nf_row, or else says in nf_fault why this rank has none.
nf_find_row() {
    nf_launch ""
    if [[ $nf_world != "$nf_size" && $nf_nodefile -nt $nf_map ]]; then
        # PBS may have taken hosts from the job, and it does not tell the hooks on the first host.
        "$nf_job_folder/run" --refresh >/dev/null && nf_read_map && nf_launch ""
    fi
    # Parts may be started together, in one world.
    [[ $nf_world == "$nf_size" ]] || nf_launch "$nf_part"
    if ! nf_find_in_launch; then
        nf_launch "$nf_part"
        nf_fault="the ${nf_part:+part }${nf_part:-job} has $nf_size ranks and ${#nf_rows[@]} here, unlike this launch"
    elif [[ $nf_part && ${nf_parts[nf_row]^^} != "${nf_part^^}" ]]; then
        nf_row=''
        nf_fault="this rank's place is not in the part $nf_part"
    fi
}

# Sets nf_affinity, and succeeds if somebody has bound this process.
nf_is_bound() {
    local nf_name
    while read -r nf_name nf_affinity; do
        [[ $nf_name == Cpus_allowed_list: ]] && break
    done </proc/self/status
    [[ " $nf_unbound " != *" $nf_affinity "* ]]
}

# Takes an option of Open MPI's with its value, and sets nf_binder if that binds the ranks.
nf_judge_option() {
    case $1=${2,,} in
    *=) ;;
    rankfile=*/.nodefilter/rankfile | rankfile=*/nodefilter/*/rankfile) nf_binder=rankfile ;;
    map-by=*/.nodefilter/rankfile* | map-by=*/nodefilter/*/rankfile*) nf_binder=rankfile ;;
    bind-to=none*) [[ $nf_is_unasked ]] && nf_binder=user ;;
    map-by=*:pe=* | map-by=*pe-list=*) nf_binder=user ;;
    map-by=:* | map-by=node* | map-by=slot* | map-by=seq* | map-by=ppr:*:node*) ;;
    map-by=* | bind-to=*) nf_binder=${nf_binder:-user} ;;
    rankfile=* | cpu-set=* | cpu-list=* | cpus-per-proc=* | cpus-per-rank=*) nf_binder=user ;;
    esac
}

nf_judge_parameter() {
    case $1 in
    hwloc_base_binding_policy | hwloc_default_binding_policy) nf_judge_option bind-to "$2" ;;
    rmaps_base_mapping_policy | rmaps_default_mapping_policy) nf_judge_option map-by "$2" ;;
    hwloc_base_cpu_set | hwloc_base_cpu_list | hwloc_default_cpu_list) nf_judge_option cpu-list "$2" ;;
    orte_rankfile) nf_judge_option rankfile "$2" ;;
    esac
}

# Takes the words of mpirun's command line, and judges its options up to the first program.
nf_judge_command_line() {
    local nf_option
    while shift && [[ $1 == -* ]]; do
        nf_option=${1#-}
        nf_option=${nf_option#-}
        case $nf_option in
        *=*) nf_judge_option "${nf_option%%=*}" "${nf_option#*=}" ;;
        *mca)
            nf_judge_parameter "$2" "$3"
            shift 2
            ;;
        # What follows an option is its value, unless it is another option or this rank's program.
        *) [[ $2 == -* || ${2##*/} == "${OMPI_COMMAND##*/}" ]] || { nf_judge_option "$nf_option" "$2"; shift; } ;;
        esac
    done
}

# Open MPI 5 tells the other hosts nothing of its options, so there only the binding itself can show them. By itself it
# binds a rank to the next core or to a NUMA node, unless the ranks outnumber the cores.
nf_judge_affinity() {
    if nf_is_bound; then
        [[ " ${nf_cores[nf_local]} ${nf_numa_nodes[*]} ${nf_row:+${nf_rankfile_cpus[nf_row]}} " == *" $nf_affinity "* ]] ||
            nf_binder=user
    elif ((${#nf_numa_nodes[@]} > 1 && nf_local_size <= ${#nf_cores[@]})); then
        nf_judge_option bind-to none
    fi
}

nf_judge_open_mpi() {
    local nf_name nf_word nf_words=()
    for nf_name in "${!OMPI_MCA_@}" "${!PRTE_MCA_@}"; do
        nf_judge_parameter "${nf_name#*_MCA_}" "${!nf_name}"
    done
    [[ $PRTE_LAUNCHED ]] || return
    while IFS= read -r -d '' nf_word; do nf_words+=("$nf_word"); done 2>/dev/null <"/proc/$PPID/cmdline"
    case ${nf_words[0]##*/} in
    prterun* | mpirun* | mpiexec*) nf_judge_command_line "${nf_words[@]}" ;;
    *) [[ $nf_binder ]] || nf_judge_affinity ;;
    esac
}

# Sets nf_binder to "user" if the user has asked for a binding, and to "rankfile" if the launch uses ours.
nf_find_binder() {
    if [[ $OMPI_COMM_WORLD_RANK ]]; then
        nf_judge_open_mpi
    elif [[ $I_MPI_PIN_DOMAIN$I_MPI_PIN_PROCESSOR_LIST$I_MPI_PIN_ORDER$I_MPI_PIN_CELL ]]; then
        nf_binder=user
    elif [[ $MV2_CPU_MAPPING$MV2_CPU_BINDING_POLICY$MV2_CPU_BINDING_LEVEL || ${MV2_ENABLE_AFFINITY:-0} != 0 ]]; then
        nf_binder=user
    elif [[ $MVP_CPU_MAPPING$MVP_CPU_BINDING_POLICY$MVP_CPU_BINDING_LEVEL || ${MVP_ENABLE_AFFINITY:-0} != 0 ]]; then
        nf_binder=user
    elif [[ -z $I_MPI_PIN_INFO$I_MPI_PIN_MAPPING ]] && nf_is_bound; then
        # Intel MPI binds without being asked, and says so in those variables. The others' binding is the user's.
        nf_binder=user
    fi
}

nf_set_cores() {
    if ! taskset -pc "$1" $$ >/dev/null 2>&1; then
        nf_say "taskset is missing or may not use the processors $1, so this rank is not bound."
    elif [[ -z $OMPI_COMM_WORLD_RANK ]]; then
        # MVAPICH would bind again, in MPI_Init.
        export MV2_ENABLE_AFFINITY=0 MVP_ENABLE_AFFINITY=0
    fi
}

# PBS gives the script the first rank's threads, and a launcher passes those on. Any other count is the user's.
nf_set_threads() {
    case $OMP_NUM_THREADS in
    "" | "$nf_scripts_threads" | "$NCPUS") export OMP_NUM_THREADS=${nf_threads:-${nf_row_threads[nf_row]}} ;;
    esac
    export NCPUS=${nf_row_threads[nf_row]}
}

# Takes the row whose GPUs this process is to have. A list that neither we nor the cgroups hook have set is the user's.
# shellcheck disable=SC2086,SC2163
nf_set_gpus() {
    local nf_name
    ((${#nf_gpu_variables[@]})) || return
    for nf_name in "${nf_gpu_variables[@]}"; do
        [[ -z ${!nf_name+set} || " $nf_preset_gpus $NF_HOST_GPUS " == *" $nf_name=${!nf_name} "* ]] || return
    done
    if [[ $nf_wants_all_gpus ]]; then
        export NF_GPUS=${nf_gpus_among_all[$1]} NF_HOST_GPUS=${nf_gpus[nf_host_ranks]} ${nf_gpus[nf_host_ranks]}
    else
        export NF_GPUS=${nf_gpus_among_own[$1]} NF_HOST_GPUS=${nf_gpus[$1]} ${nf_gpus[$1]}
    fi
    [[ -z $nf_lacks_gpus ]] || nf_say "this host has fewer GPUs than PBS gave the job."
}

nf_is_to_set() {
    [[ -z $nf_is_unasked || $nf_unasked == *$1* ]]
}

# Gives this process what its row has. One without a row shares all that the job has on this host, since launches side
# by side would each start from the first core or GPU.
nf_apply() {
    local nf_used_row=${nf_row:-$nf_host_ranks}
    [[ $nf_binder == user ]] || nf_set_cores "${nf_cpus[nf_used_row]:-${nf_cpus[nf_host_ranks]}}"
    nf_is_to_set gpus && nf_set_gpus "$nf_used_row"
    if [[ $nf_row ]] && nf_is_to_set threads; then
        nf_set_threads
        # shellcheck disable=SC2086,SC2163
        export NF_HOST_RANKS=$nf_host_ranks $nf_rank_counts ${nf_parts[nf_row]:+NF_PART=${nf_parts[nf_row]}}
    fi
}

nf_go_on_unbound() {
    [[ $nf_is_unasked ]] || nf_say "$1"
    nf_start "${@:2}"
}

nf_job_folder=${BASH_SOURCE[0]%/*}
nf_is_unasked='' nf_part='' nf_slot='' nf_wants_all_gpus='' nf_row='' nf_fault='' nf_binder=''
if [[ $0 == nodefilter-agent ]]; then
    # Open MPI starts each rank through us. If the user has named us too, that call does the work.
    nf_is_unasked=1
    [[ $1 == */.nodefilter/bind || $1 == */nodefilter/*/bind ]] && nf_start "$@"
fi
while [[ -z $nf_is_unasked ]]; do
    case $1 in
    --part=*) nf_part=${1#*=} ;;
    --part) nf_part=$2 && shift ;;
    --all-gpus) nf_wants_all_gpus=1 ;;
    --slot=*) nf_slot=${1#*=} ;;
    --) shift && break ;;
    *) break ;;
    esac
    shift
done
if (($# == 0)); then
    # shellcheck disable=SC2016
    echo 'usage: $NF_BIND [--part NAME] [--all-gpus] PROGRAM...' >&2
    exit 2
fi

nf_read_map || nf_go_on_unbound "this host has no map for the job, so this rank is not bound." "$@"
nf_launch "$nf_part" || nf_go_on_unbound "the job has no part '$nf_part', so this process gets no cores of its own." "$@"

if [[ $nf_slot ]]; then
    # $NF_RUN knows the row, so nothing has to be guessed.
    [[ $nf_slot == *[!0-9]* ]] && nf_row=$nf_whole_row || nf_row=$nf_slot
elif [[ $NF_STEP ]]; then
    # $NF_RUN has put this process in its place already.
    nf_start "$@"
else
    nf_read_rank || nf_go_on_unbound "no launcher has set a rank, so this process gets no cores of its own." "$@"
    nf_find_row
    nf_find_binder
    # With our rankfile a launch may have fewer ranks, and still has each in its place.
    [[ $nf_fault && $nf_binder == rankfile ]] && nf_launch "" && nf_find_by_rank && nf_fault=''
    [[ -z $nf_fault || $nf_is_unasked ]] || nf_say "$nf_fault, so this process gets no cores of its own."
fi
nf_apply
nf_start "$@"
