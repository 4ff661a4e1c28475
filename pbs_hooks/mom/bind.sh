#!/bin/sh
# nodefilter: gives this rank its threads, processors and GPUs, and becomes PROGRAM.
# The variables that this file does not set come from the map that it reads.
# shellcheck disable=SC2163,SC2154,SC1090,SC2086,SC2016,SC1007
set +eu
nf_agent= nf_part=
case $1 in
--agent | --rankfile-agent)
    nf_agent=$1
    shift
    case $1 in */.nodefilter/bind | */nodefilter_links/*/bind) exec "$@" ;; esac ;;
--part=*) nf_part=${1#*=} && shift ;;
--part) nf_part=$2 && shift $(($# > 1 ? 2 : 1)) ;;
esac
[ $# -gt 0 ] || { echo 'usage: $NF_BIND [--part NAME] PROGRAM...' >&2; exit 2; }

nf_say() { printf 'nodefilter: %s\n' "$*" >&2; }

# MVAPICH2 would bind again, in MPI_Init.
nf_pin() {
    if taskset -pc "$1" $$ >/dev/null 2>&1; then
        export MV2_ENABLE_AFFINITY=0
    else
        nf_say "taskset is missing or may not use the processors $1, so this rank is not bound."
    fi
}

# Leaves the word at the position $1 of the list $2 in nf_word.
nf_pick() {
    nf_position=$1 nf_word=
    set -- $2
    [ "$nf_position" -ge 0 ] 2>/dev/null && [ "$nf_position" -lt $# ] && shift "$nf_position" && nf_word=$1
}

nf_pick_by_rank() {
    for nf_word in $nf_table; do [ "${nf_word%%|*}" = "$1" ] && return; done
    false
}

nf_unpack() {
    IFS='|'
    set -- $nf_word
    unset IFS
    nf_cpus=$2 nf_threads=$3 nf_gpus=$4 nf_own_part=$5 nf_own_key=$6 nf_counted=$7
}

# Finds this rank in the map. A launcher may count a host's ranks in several runs, so those go by their world's number.
nf_find() {
    if [ "$OMPI_COMM_WORLD_RANK" ]; then
        set -- "$OMPI_COMM_WORLD_RANK" "$OMPI_COMM_WORLD_SIZE" \
            "$OMPI_COMM_WORLD_LOCAL_RANK" "$OMPI_COMM_WORLD_LOCAL_SIZE"
    elif [ "$MV2_COMM_WORLD_RANK" ]; then
        set -- "$MV2_COMM_WORLD_RANK" "$MV2_COMM_WORLD_SIZE" "$MV2_COMM_WORLD_LOCAL_RANK" "$MV2_COMM_WORLD_LOCAL_SIZE"
    elif [ "$PALS_RANKID" ]; then
        set -- "$PALS_RANKID" "$PMI_SIZE" "$PALS_LOCAL_RANKID" "$PALS_LOCAL_SIZE"
    elif [ "$PMI_RANK" ]; then
        set -- "$PMI_RANK" "$PMI_SIZE" "$MPI_LOCALRANKID" "$MPI_LOCALNRANKS"
    else
        nf_fault="no launcher has set a rank"
        return 1
    fi
    nf_launch "$nf_part" || { nf_fault="the job has no part '$nf_part'"; return 1; }
    nf_fault="the ${nf_part:+part }${nf_part:-job} has $nf_size ranks and $nf_here here, unlike this launch"
    nf_is_launch=1 nf_wanted=$nf_key
    # Parts may be started together, in one world.
    [ "${2:-$nf_size}" = "$nf_size" ] || nf_launch ""
    [ "${2:-$nf_size}" = "$nf_size" ] || return 1
    if [ "$3" ] && [ "${4:-$nf_here}" = "$nf_here" ]; then
        nf_pick "$3" "$nf_table"
    else
        nf_pick_by_rank "$1"
    fi && nf_unpack || return 1
    nf_fault="this rank's place is not in the part $nf_part"
    [ "${nf_wanted:-$nf_own_key}" = "$nf_own_key" ]
}

nf_read_affinity() {
    while read -r nf_name nf_now; do [ "$nf_name" = Cpus_allowed_list: ] && break; done </proc/self/status
    case " $nf_unbound " in *" $nf_now "*) nf_is_bound= ;; *) nf_is_bound=1 ;; esac
}

# Open MPI 5 tells a rank nothing of its options, so away from mpirun only the binding itself can show them.
nf_open_mpi_elsewhere() {
    nf_read_affinity
    nf_pick "$OMPI_COMM_WORLD_LOCAL_RANK" "$nf_cores"
    if [ "$nf_now" = "$nf_counted" ]; then
        nf_chosen=rankfile
    elif [ "$nf_is_bound" ]; then
        case " $nf_word $nf_nodes " in *" $nf_now "*) ;; *) nf_chosen=user ;; esac
    elif [ "$nf_agent" ] && [ "$nf_now" != "$nf_word" ] && [ -z "$nf_is_crowded" ]; then
        nf_chosen=user
    fi
}

nf_open_mpi() {
    nf_options=
    if [ "$PRTE_LAUNCHED" ]; then
        # The shell drops the zeros between the words.
        { IFS= read -r nf_options <"/proc/$PPID/cmdline"; } 2>/dev/null
        case ${nf_options%%prted-*} in *prterun* | *mpirun* | *mpiexec*) ;; *) nf_open_mpi_elsewhere; return ;; esac
    fi
    nf_options="$nf_options ${OMPI_MCA_hwloc_base_binding_policy:+-bind-to$OMPI_MCA_hwloc_base_binding_policy}"
    nf_options="$nf_options ${OMPI_MCA_rmaps_base_mapping_policy:+-map-by$OMPI_MCA_rmaps_base_mapping_policy}"
    nf_options="$nf_options ${OMPI_MCA_orte_rankfile:+-rankfile$OMPI_MCA_orte_rankfile}"
    case "$nf_options ${OMPI_MCA_hwloc_base_cpu_set:+-cpu-set} ${OMPI_MCA_hwloc_base_cpu_list:+-cpu-list}" in
    */.nodefilter/rankfile* | */nodefilter_links/*/rankfile*) nf_chosen=rankfile ;;
    *-rankfile* | *-cpu-set* | *-cpu-list* | *-cpus-per-* | *:[Pp][Ee][=-]*) nf_chosen=user ;;
    *-bind-tonone* | *-bind-to=none*) [ -z "$nf_agent" ] || nf_chosen=user ;;
    *-bind-to*) nf_chosen=user ;;
    *-map-bynode* | *-map-byslot* | *-map-byseq* | *-map-byppr:*:node*) ;;
    *-map-by*) nf_chosen=user ;;
    esac
}

# Sets nf_chosen to "user" if the user has asked for a binding, and to "rankfile" if the launch uses ours.
nf_whose_binding() {
    nf_chosen=
    if [ "$OMPI_COMM_WORLD_RANK" ]; then
        nf_open_mpi
    elif [ "$I_MPI_PIN_DOMAIN$I_MPI_PIN_PROCESSOR_LIST$I_MPI_PIN_ORDER$I_MPI_PIN_CELL$MV2_CPU_MAPPING" ] ||
        [ "$MV2_CPU_BINDING_POLICY$MV2_CPU_BINDING_LEVEL" ] || [ "${MV2_ENABLE_AFFINITY:-0}" != 0 ]; then
        nf_chosen=user
    elif [ -z "$I_MPI_PIN_INFO$I_MPI_PIN_MAPPING" ]; then
        # Intel MPI binds without being asked, and says so. The others' binding is the user's.
        nf_read_affinity
        [ -z "$nf_is_bound" ] || nf_chosen=user
    fi
}

# PBS gives the script the first rank's threads, and a launcher passes those on. Any other count is the user's.
nf_set_threads() {
    nf_count=$OMP_NUM_THREADS
    case $nf_count in "" | "$nf_first" | "$NCPUS") nf_count=${nf_submitted:-$nf_threads} ;; esac
    for nf_name in $nf_blas; do
        eval "nf_value=\$$nf_name"
        case $nf_value in "" | "${NF_THREADS:-$nf_first}") export "$nf_name=${nf_count%%,*}" ;; esac
    done
    export OMP_NUM_THREADS="$nf_count" NF_THREADS="${nf_count%%,*}" NCPUS="$nf_threads"
}

# A launcher may also pass on the list that the cgroups hook made for the first host. Only a list that is not the job's
# is the user's.
nf_set_gpus() {
    eval "nf_value=\${$nf_gpu_variable-none}"
    case $nf_value in none | "$nf_all_gpus" | "${nf_named_gpus:-none}" | "${NF_HOST_GPUS-none}") ;; *) return ;; esac
    case $nf_gpu_variable$HIP_VISIBLE_DEVICES/$ZE_FLAT_DEVICE_HIERARCHY in ROCR*DEVICES?*/* | ZE*/FLAT) return ;; esac
    export "$nf_gpu_variable=$1" $nf_gpu_order
}

read -r nf_host </proc/sys/kernel/hostname
[ -r "${0%/*}/map.$nf_host" ] || { nf_say "this host has no map for the job, so this rank is not bound."; exec "$@"; }
. "${0%/*}/map.$nf_host"
nf_is_launch= nf_counted=
nf_find && nf_fault=
nf_whose_binding
[ "$nf_agent" != --rankfile-agent ] || [ "$nf_chosen" = rankfile ] || exec "$@"

# With our rankfile a launch may have fewer ranks, and still has each in its place.
if [ "$nf_fault" ] && [ "$nf_chosen" = rankfile ] && nf_pick_by_rank "$OMPI_COMM_WORLD_RANK"; then
    nf_unpack
    nf_fault=
fi
if [ "$nf_fault" ]; then
    [ "$nf_agent" ] || nf_say "$nf_fault, so this process gets no cores of its own."
    [ "$nf_is_launch" ] || exec "$@"
    # Launches side by side would each start from the first core or GPU, which may not even be the job's.
    nf_cpus= nf_gpus=$nf_all_gpus
fi
[ "$nf_chosen" = user ] || nf_pin "${nf_cpus:-$nf_all}"
[ -z "$nf_only_pins" ] || exec "$@"
[ -z "$nf_all_gpus" ] || nf_set_gpus "$nf_gpus"
[ -z "$nf_fault" ] || exec "$@"
nf_set_threads
[ -z "$nf_lacks_gpus" ] || nf_say "this host has fewer GPUs than PBS gave the job."
export NF_HOST_RANKS="$nf_host_ranks" ${nf_own_part:+NF_PART="$nf_own_part"}
exec "$@"
