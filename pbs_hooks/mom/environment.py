"""The variables that tell a job its layout."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, Mapping, Sequence


_OPENMP = "OMP_NUM_THREADS"
_BLAS = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "BLIS_NUM_THREADS")
# What we set the others to. A task inherits it with them, which shows whether the job's script has changed one.
_OURS = "NF_THREADS"


def thread_counts(
    local: "Sequence[int]", inherited: "Mapping[str, str]", submitted: "Mapping[str, str]"
) -> "Dict[str, str]":
    """`local` has the threads of each chunk on this host, and `submitted` the variables of qsub's -v and -V."""
    # PBS puts a task's own threads in NCPUS and OMP_NUM_THREADS, unless mpirun hands on those of the first host.
    defaults = (None, inherited.get(_OURS))
    threads = inherited["NCPUS"] if inherited.get("NCPUS") in list(map(str, local)) else str(local[0])
    changed = inherited.get(_OPENMP) not in (*defaults, inherited.get("NCPUS"))
    threads = inherited[_OPENMP] if changed else submitted.get(_OPENMP, threads)
    ours = [name for name in _BLAS if name not in submitted and inherited.get(name) in defaults]
    return dict.fromkeys([_OURS, _OPENMP, *ours], threads)


def same_values(plan: str) -> "Dict[str, str]":
    """From nf_plan: `same.switch.a=sw1` gives NF_SAME_SWITCH_A, and `alternative=2` NF_ALTERNATIVE."""
    pairs = (pair.partition("=") for pair in plan.split("/") if pair.startswith(("same.", "alternative=")))
    return {_variable(_unquoted(key)): _escaped(_unquoted(text)) for key, _, text in pairs}


def _variable(key: str) -> str:
    return "NF_" + "".join(char if char.isalnum() else "_" for char in key.upper())


def _escaped(text: str) -> str:
    """The MoM gets a hook's variables back as one list, and would end a value at its first comma."""
    return text.replace("\\", "\\\\").replace(",", "\\,")


def _unquoted(text: str) -> str:
    if "%" not in text:
        return text
    from urllib.parse import unquote

    return unquote(text)
