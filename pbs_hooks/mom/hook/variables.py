"""The variables that we add to a job, and telling them from its owner's.

PBS keeps them on the job, so they come back: on its other hosts, in a rerun, and through `qsub -V` in another job.
"""

import binascii
from typing import Any, Dict, List, Mapping

from pbs_hooks.codec import plan_fields

# The names of all that we have set, joined by colons.
RECORD = "NF_VARIABLES"
# The variables that choose GPUs, with the values that we or the cgroups hook have given them, as `A=0,1 B=x`.
GPU_RECORD = "NF_HOST_GPUS"
# The wrapper and $NF_RUN set these for each rank.
_OF_A_RANK = ("NF_PART", "NF_GPUS", "NF_STEP", "NF_RANK", "NF_SIZE", "NF_LOCAL_RANK", "NF_FIRST_HOST", "NF_MEM_MB")
# Open MPI 4 and 5 start each rank through the command in these.
AGENTS = ("OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent")
_WITHOUT_WRAPPER = b'exec -a "$1" "$(PATH=${OMPI_exec_path:+$OMPI_exec_path:}$PATH:. type -P "$1")" "${@:2}"'


def read(variable_list: Any) -> Dict[str, str]:
    """Copy a job's Variable_List. PBS shows a hook each comma in a value after a backslash."""
    return {name: str(value).replace("\\,", ",") for name, value in variable_list.items()}


def ours_among(variables: Mapping[str, str]) -> List[str]:
    """List the names of those variables that we have set, and that nobody has given another value since."""
    if RECORD not in variables:
        return []
    recorded = [*variables[RECORD].split(":"), *_OF_A_RANK, GPU_RECORD]
    gpus = dict(word.partition("=")[::2] for word in variables.get(GPU_RECORD, "").split() if "=" in word)
    ours = []
    for name, value in variables.items():
        if name in gpus:
            is_ours = value == gpus[name]
        elif name in AGENTS:
            is_ours = name in recorded and "nodefilter" in value
        else:
            is_ours = name in recorded
        if is_ours:
            ours.append(name)
    return ours


def with_record(added: Mapping[str, str]) -> Dict[str, str]:
    """Add the variable that lists the names of all those that we have added."""
    return {**added, RECORD: ":".join([*added, RECORD])}


def open_mpi_agents(wrapper: str, submitted: Mapping[str, str]) -> Dict[str, str]:
    """Give the variables that make Open MPI start each rank through the wrapper, or directly where that is missing.

    It is missing in a container, and in a rerun after an uninstall. Open MPI splits the command at its spaces, so tabs
    stand between the words of the script. It also passes the command through the shells of other hosts, in double
    quotes, where no `$` would survive. So the line that needs some is in base64.
    """
    directly = binascii.b2a_base64(_WITHOUT_WRAPPER, newline=False).decode()
    script = f"test -r {wrapper}&&. {wrapper};. <(/usr/bin/base64 -d<<<{directly})".replace(" ", "\t")
    return {name: f"/bin/bash -pc {script} nodefilter-agent" for name in AGENTS if name not in submitted}


def users_threads(submitted: Mapping[str, str]) -> str:
    """Give the OMP_NUM_THREADS of qsub's -v or -V, which PBS overwrites. One that equals NCPUS is from another job."""
    text = submitted.get("OMP_NUM_THREADS", "")
    is_list_of_counts = all(count.isdecimal() and len(count) < 10 for count in text.split(","))
    return text if is_list_of_counts and text != submitted.get("NCPUS") else ""


def same_values(nf_plan: str) -> Dict[str, str]:
    """Give the plan's choices: `same.switch.a=sw1` is NF_SAME_SWITCH_A, and `alternative=2` NF_ALTERNATIVE."""
    pairs = [
        (key, text) for key, text in plan_fields(nf_plan).pairs() if key.startswith("same.") or key == "alternative"
    ]
    return {"NF_" + "".join(each if each.isalnum() else "_" for each in key.upper()): text for key, text in pairs}


def escaped(text: str) -> str:
    """The MoM gets a hook's variables back as one list, and would end a value at its first comma."""
    return text.replace("\\", "\\\\").replace(",", "\\,")
