"""The variables that tell a job its layout."""

from typing import Dict, List, Mapping
from urllib.parse import unquote

_OPENMP = "OMP_NUM_THREADS"
_BLAS = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")
# What we set those to, which shows later whether the user has changed one.
_THREADS = "NF_THREADS"
# The names of all that we have set.
RECORD = "NF_VARIABLES"


def earlier_ones(variables: Mapping[str, str]) -> List[str]:
    """The names of those that are ours: from the first host, from an earlier run, or by qsub -V from another job."""
    changed = [name for name in _BLAS if variables.get(name) != variables.get(_THREADS)]
    return [name for name in variables.get(RECORD, "").split(":") if name in variables and name not in changed]


def thread_counts(threads: int, submitted: Mapping[str, str]) -> Dict[str, str]:
    """`submitted` has the variables of qsub's -v and -V. PBS sets OMP_NUM_THREADS itself, after any hook."""
    is_the_users = submitted.get(_OPENMP) not in (None, submitted.get("NCPUS"))
    count = submitted[_OPENMP] if is_the_users else str(threads)
    return {name: count for name in (_THREADS, *_BLAS) if name not in submitted}


def same_values(plan: str) -> Dict[str, str]:
    """From nf_plan: `same.switch.a=sw1` gives NF_SAME_SWITCH_A, and `alternative=2` NF_ALTERNATIVE."""
    pairs = (pair.partition("=") for pair in plan.split("/") if pair.startswith(("same.", "alternative=")))
    return {variable(unquote(key)): escaped(unquote(text)) for key, _, text in pairs}


def variable(key: str) -> str:
    return "NF_" + "".join(char if char.isalnum() else "_" for char in key.upper())


def escaped(text: str) -> str:
    """The MoM gets a hook's variables back as one list, and would end a value at its first comma."""
    return text.replace("\\", "\\\\").replace(",", "\\,")
