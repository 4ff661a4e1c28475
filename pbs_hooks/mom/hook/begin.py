"""A job begins on this host: it gets its map, its files and its variables."""

import os
from typing import Any, Dict, Mapping, Optional

from pbs_hooks.mom import allocation, wrapper_map
from pbs_hooks.mom.hook import variables as environment
from pbs_hooks.mom.hook.chunks import chunks_of, own_layout, parts_of
from pbs_hooks.mom.hook.job_folder import FOLDER, can_execute, plain_path, tmpdir_of, write_files
from pbs_hooks.mom.hook.job_on_host import Claim, JobOnHost
from pbs_hooks.mom.host.topology import cpuset_of, inherited_affinity, kernel_name
from pbs_hooks.mom.launch_files import hosts_of_ranks, machinefile, rankfile
from placement.binding.mapping import Binding
from placement.binding.topology import numbers_of
from placement.vnodes.folding import written_list

# Open MPI 4 and 5 start each rank through the command in these.
_AGENTS = ("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent")


def begin(pbs: Any, config: Mapping[str, Any], folder: str) -> None:
    """Confinement alone only has Open MPI keep to the job's processors, which it would not do by itself."""
    job = pbs.event().job
    if job.Variable_List is None:
        raise ValueError("PBS cannot show a hook the job's variables, as one is not UTF-8")
    for name in environment.earlier_ones(job.Variable_List):
        del job.Variable_List[name]
    request = str(job.Resource_List["nf_request"] or "") if config["environment"] else ""
    is_confined = config["confinement"]["enabled"] and not cpuset_of(job.id)
    if not (request or is_confined):
        return
    tmpdir = tmpdir_of(job.id, os.path.dirname(folder), pbs.pbs_conf["PBS_TMPDIR"])
    # Before all that could fail: a launcher on the first host will start the wrapper here, with a map or without.
    write_files(tmpdir, str(job.euser), {"bind": config["wrapper"]})
    plain = plain_path(f"{tmpdir}/{FOLDER}", job.id, os.path.dirname(folder))
    plan = str(job.Resource_List["nf_plan"] or "") if request else ""
    layouts = own_layout(request, str(job.schedselect), config["layout_keys"])
    parts = parts_of(layouts, plan) if any(layouts) else []
    here = JobOnHost(pbs, chunks_of(str(job.schedselect), str(job.exec_host2), str(job.exec_vnode), parts), folder)
    claim = here.claim()
    submitted = dict(job.Variable_List)
    write_files(tmpdir, str(job.euser), _files(here, claim, submitted, only_pins=not request))

    variables = _agents(tmpdir, _agent_option(here, always=any(layouts) or is_confined), submitted)
    if request:
        variables.update(_paths(here, tmpdir, plain))
        variables.update(_layout(here, claim, submitted))
        variables.update(environment.same_values(plan))
    variables[environment.RECORD] = ":".join([*variables, environment.RECORD])
    for name, value in variables.items():
        job.Variable_List[name] = environment.escaped(value)


def _files(here: JobOnHost, claim: Claim, submitted: Mapping[str, str], only_pins: bool) -> Dict[str, str]:
    """Hosts may share a $tmpdir, so what differs between them has the host in its name."""
    unbound = [claim.host_map.cpus, numbers_of(claim.reach.cpus), os.sched_getaffinity(0)]
    settings = {
        "unbound": " ".join([inherited_affinity(), *map(written_list, unbound)]),
        "blas": " ".join(environment.blas_variables(submitted)),
        "submitted": environment.users_threads(submitted) or "",
        "only_pins": only_pins,
    }
    files = {
        f"map.{kernel_name()}": wrapper_map.map_text(here.shares, here.host, claim, settings),
        allocation.file_name(kernel_name()): allocation.encode(claim.topology, _ranks_here(here, claim, submitted)),
    }
    for key, shares in wrapper_map.chunks_by_part(here.shares).items():
        files[f"hostfile.{key}"] = "".join(host + "\n" for host in hosts_of_ranks(shares))
    if here.host == here.shares[0].host:
        files["rankfile"] = rankfile(here.shares, claim)
        files["machinefile"] = machinefile(here.shares, claim, here.is_alone or claim.has_cpuset)
    return files


def _ranks_here(here: JobOnHost, claim: Claim, submitted: Mapping[str, str]) -> Dict[int, Binding]:
    numbers = [rank for rank, host in enumerate(hosts_of_ranks(here.shares)) if host == here.host]
    bindings = (each._replace(threads=environment.threads_of(each.threads, submitted)) for each in claim.host_map.ranks)
    return dict(zip(numbers, bindings))


def _agent_option(here: JobOnHost, always: bool) -> Optional[str]:
    """On several hosts our rankfile needs the wrapper, which otherwise leaves a job with only a filter alone."""
    if always:
        return "--agent"
    return "--rankfile-agent" if len(here.local) < len(here.shares) else None


def _agents(tmpdir: str, option: Optional[str], submitted: Mapping[str, str]) -> Dict[str, str]:
    names = [name for name in _AGENTS if option and name not in submitted]
    return dict.fromkeys(names, f"/bin/sh {tmpdir}/{FOLDER}/bind {option}")


def _paths(here: JobOnHost, tmpdir: str, plain: str) -> Dict[str, str]:
    real = f"{tmpdir}/{FOLDER}"
    # The real path is the better one while it will do: a container sees it, and the MoMs' homes may differ.
    folder = plain if "[" in real else real
    return {
        "NF_BIND": f"{folder}/bind" if can_execute(tmpdir) else f"/bin/sh {folder}/bind",
        "NF_RANKFILE": f"{plain}/rankfile",
        "NF_MACHINEFILE": f"{folder}/machinefile",
        **{f"NF_HOSTFILE_{key}": f"{folder}/hostfile.{key}" for key in wrapper_map.chunks_by_part(here.shares)},
    }


def _layout(here: JobOnHost, claim: Claim, submitted: Mapping[str, str]) -> Dict[str, str]:
    groups = {"NF_RANKS": here.shares, "NF_HOST_RANKS": here.local}
    groups.update({f"NF_RANKS_{key}": shares for key, shares in wrapper_map.chunks_by_part(here.shares).items()})
    first = next((share for share in here.local if share.ranks), here.local[0])
    return {
        **{name: str(sum(share.ranks for share in shares)) for name, shares in groups.items()},
        **environment.thread_counts(first.threads, submitted),
        **({"NF_HOST_GPUS": claim.named_gpus} if claim.named_gpus else {}),
    }
