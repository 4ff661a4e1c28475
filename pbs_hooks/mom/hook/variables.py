"""The variables that tell a job its layout."""

import re
from typing import Dict, List, Mapping, Optional
from urllib.parse import unquote

_OPENMP = "OMP_NUM_THREADS"
_BLAS = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")
# What we set those to, which shows later whether the user has changed one.
_THREADS = "NF_THREADS"
_COUNTS = re.compile(r"[0-9]{1,9}(?:,[0-9]{1,9})*")
# The names of all that we have set.
RECORD = "NF_VARIABLES"


def earlier_ones(variables: Mapping[str, str]) -> List[str]:
    """The names of those that are ours: from the first host, from an earlier run, or by qsub -V from another job."""
    changed = [name for name in _BLAS if variables.get(name) != variables.get(_THREADS)]
    return [name for name in variables.get(RECORD, "").split(":") if name in variables and name not in changed]


def users_threads(submitted: Mapping[str, str]) -> Optional[str]:
    """The OMP_NUM_THREADS of qsub's -v or -V, which PBS overwrites. One that equals NCPUS is from another job."""
    text = submitted.get(_OPENMP, "").replace("\\", "")
    return text if _COUNTS.fullmatch(text) and text != submitted.get("NCPUS") else None


def blas_variables(submitted: Mapping[str, str]) -> List[str]:
    """Those that the user has left to us."""
    return [name for name in _BLAS if name not in submitted]


def threads_of(chunks_threads: int, submitted: Mapping[str, str]) -> int:
    """Of a list for nested regions, the first."""
    return int((users_threads(submitted) or str(chunks_threads)).partition(",")[0])


def thread_counts(threads: int, submitted: Mapping[str, str]) -> Dict[str, str]:
    return dict.fromkeys([_THREADS, *blas_variables(submitted)], str(threads_of(threads, submitted)))


def same_values(plan: str) -> Dict[str, str]:
    """From nf_plan: `same.switch.a=sw1` gives NF_SAME_SWITCH_A, and `alternative=2` NF_ALTERNATIVE."""
    pairs = (pair.partition("=") for pair in plan.split("/") if pair.startswith(("same.", "alternative=")))
    return {"NF_" + re.sub(r"\W", "_", unquote(key).upper()): unquote(text) for key, _, text in pairs}


def escaped(text: str) -> str:
    """The MoM gets a hook's variables back as one list, and would end a value at its first comma."""
    return text.replace("\\", "\\\\").replace(",", "\\,")
