"""A job begins on this host: it gets its cores and GPUs, its files and its variables."""

import os
from typing import Dict, List, Mapping

from placement.vnodes.folding import written_list

from ..allocation import Allocation, Chunk, chunks_by_part, count_ranks, own_file, rank_counts
from ..gpu_variables import as_assignments
from ..host.cgroups import cpuset_of
from ..host.topology import inherited_affinity
from . import variables
from .chunks import chunks_of_job, counts_in, counts_to_keep, own_layout, parts_of, without_spares
from .claiming import Claim
from .job_folder import FOLDER, can_execute, is_plain, link_to, tmpdir_of, write_files
from .mom_event import MomEvent
from .run_code import PROGRAMS, run_code
from .script_gpus import preset_gpus, scripts_gpus


def begin(event: MomEvent) -> None:
    """Confinement alone only has Open MPI keep to the job's processors, which it would not do by itself."""
    job = event.job
    if job.Variable_List is None:
        raise ValueError("PBS cannot show a hook the job's variables, as one is not UTF-8")
    inherited = variables.read(job.Variable_List)
    for name in variables.ours_among(inherited):
        del job.Variable_List[name]
    request = event.resource("nf_request") if event.config["environment"] else ""
    is_confined = event.config["confinement"]["enabled"] and not cpuset_of(job.id)
    if request or is_confined:
        added = _set_up(event, request, is_confined, inherited)
        for name, value in variables.with_record(added).items():
            job.Variable_List[name] = variables.escaped(value)


def _set_up(event: MomEvent, request: str, is_confined: bool, inherited: Mapping[str, str]) -> Dict[str, str]:
    """Claim the job's hardware and write its files. Give the variables that it gets on this host."""
    job = event.job
    submitted = variables.read(job.Variable_List)
    tmpdir = tmpdir_of(job.id, event.mom_priv, event.pbs.pbs_conf["PBS_TMPDIR"])
    # This comes before all that could fail: a launcher on the first host will start the wrapper here in any case.
    write_files(tmpdir, str(job.euser), {"bind": event.sources()["pbs_hooks/mom/bind.sh"].encode()})
    link = link_to(f"{tmpdir}/{FOLDER}", job.id)

    layouts = own_layout(request, str(job.schedselect), event.config["layout_keys"])
    has_gpu_key = any(key in layout for layout in layouts for key in event.config["gpu_keys"])
    chunks = chunks_of_job(event.pbs, parts_of(layouts, event.resource("nf_plan")) if any(layouts) else [])
    host = event.host_among(chunks)
    claim = event.claim([chunk for chunk in chunks if chunk.host == host])
    nodefile = os.path.join(os.path.dirname(event.mom_priv), "aux", job.id)
    allocation = Allocation(job.id, host, chunks, claim.hardware, nodefile, tmpdir, event.pbs.pbs_conf["PBS_EXEC"])

    for_script = scripts_gpus(allocation, submitted) if has_gpu_key and not claim.gpus_from_cgroups else {}
    preset = as_assignments({**preset_gpus(allocation, claim.gpus_from_cgroups), **for_script})
    of_first_host = "" if allocation.is_on_first_host else inherited.get(variables.GPU_RECORD, "")
    for_wrapper = {
        "unbound": _unbound_lists(claim),
        "threads": variables.users_threads(submitted),
        "preset_gpus": f"{preset} {of_first_host}",
        "unasked": "cores" + " threads" * any(layouts) + " gpus" * has_gpu_key,
    }
    event.save(allocation._replace(for_wrapper=for_wrapper))

    folder = _folder_for_all_hosts(allocation, link)
    added = {}
    # mpirun passes its agent on. So a script that unsets it turns the wrapper off on every host.
    if allocation.is_on_first_host and (any(layouts) or is_confined):
        added.update(variables.open_mpi_agents(f"{folder}/bind" if is_plain(folder) else f"{link}/bind", submitted))
    if request:
        _supply_run(event, tmpdir)
        added.update(_paths(allocation, folder, link))
        added.update(rank_counts(_chunks_to_keep(event, chunks)))
        added["NF_HOST_RANKS"] = str(count_ranks(allocation.local_chunks()))
        added.update(variables.same_values(event.resource("nf_plan")))
        added.update({**for_script, variables.GPU_RECORD: preset} if preset else {})
    return added


def _unbound_lists(claim: Claim) -> str:
    hardware = claim.hardware
    lists = [hardware.host_map.cpus, hardware.visible, os.sched_getaffinity(0)]
    return " ".join([inherited_affinity(), *map(written_list, lists)])


def _chunks_to_keep(event: MomEvent, chunks: List[Chunk]) -> List[Chunk]:
    return without_spares(chunks, counts_in(str(event.job.schedselect)), counts_to_keep(event.job))


def _supply_run(event: MomEvent, tmpdir: str) -> None:
    """Link $NF_RUN's programs into the job's folder, and make the secret by which its hosts know each other."""
    code = run_code(event.mom_priv, event.release, event.sources)
    links = {name: f"{code}/{name}" for name in PROGRAMS}
    write_files(tmpdir, str(event.job.euser), {own_file("secret"): os.urandom(32)}, links)


def _folder_for_all_hosts(allocation: Allocation, link: str) -> str:
    """Give a path of the job's folder that a launcher may pass on to any of the job's hosts, whatever their $tmpdir.

    The real path is the better one while it will do, as a container sees it. A shell would take a subjob's [1] in it
    for a pattern.
    """
    real = f"{allocation.tmpdir}/{FOLDER}"
    is_on_one_host = len(allocation.local_chunks()) == len(allocation.chunks)
    return real if is_on_one_host and "[" not in real else link


def _paths(allocation: Allocation, folder: str, link: str) -> Dict[str, str]:
    real = f"{allocation.tmpdir}/{FOLDER}"
    here = link if "[" in real else real
    return {
        "NF_RUN": f"{folder}/run",
        "NF_BIND": f"{folder}/bind" if can_execute(allocation.tmpdir) else f"/bin/bash -p {folder}/bind",
        # Open MPI 5 takes no rankfile with a hyphen in its path.
        "NF_RANKFILE": f"{real if is_plain(real) else link}/rankfile",
        "NF_MACHINEFILE": f"{here}/machinefile",
        **{f"NF_HOSTFILE_{key}": f"{here}/hostfile.{key}" for key in chunks_by_part(allocation.chunks)},
    }
