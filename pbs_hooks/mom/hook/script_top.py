"""The top of each script for execution hosts. A policy that fails costs no job its start."""

import os

from pbs_hooks.hook.loader import load
from pbs_hooks.mom.hook.variables import RECORD

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, Callable, Dict, Optional
else:
    import _signal as signal  # `signal` only adds enums to it, and importing those is a quarter of our cost.

STATE_FOLDER = "mom_priv/nodefilter"
# Well within the hooks' alarm, at which PBS would end the job.
SECONDS = 8


class OutOfTime(BaseException):
    """Our time is up. It is no `Exception`, so no handler for a missing file or a silent server takes it."""


def task_for(pbs: "Any", event: "Any", config: "Dict[str, Any]") -> "Optional[str]":
    """Name what there is to do. A plain job leaves here, unless `qsub -V` has brought along variables of ours."""
    if event.type == pbs.EXECJOB_EPILOGUE:
        return "report"
    if event.type in (pbs.EXECJOB_LAUNCH, pbs.EXECJOB_ATTACH):
        return "confinement"
    is_ours = event.job.Resource_List["nf_request"] or RECORD in (event.job.Variable_List or ())
    if not (is_ours or config["confinement"]["enabled"]):
        return None
    if event.type == pbs.EXECJOB_BEGIN:
        return "environment"
    return "resizing" if event.type == pbs.EXECJOB_RESIZE else "resuming"


def time_out(_number: int, _frame: object) -> None:
    """Interrupt our work when its alarm has rung."""
    raise OutOfTime(f"it took more than {SECONDS} s")


def guarded(pbs: "Any", name: str, work: "Callable[[], Any]") -> "Any":
    """Do one piece of our work within its time. A failure is logged, and stops only a job that it means to refuse."""
    before = signal.signal(signal.SIGALRM, time_out)
    signal.alarm(SECONDS)
    try:
        return work()
    except (Exception, OutOfTime) as error:
        if hasattr(error, "refuses_job"):
            pbs.event().reject(f"nodefilter: {error}. Remove it.")
        pbs.logjobmsg(pbs.event().job.id, f"nodefilter: {name} failed, and the job goes on without it: {error!a}")
        return None
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


def launch(pbs: "Any", package: str, sources: "Callable[[], Dict[str, str]]", config: "Dict[str, Any]") -> None:
    """`config` is written into the script, because importing json would take longer than all the rest."""
    event = pbs.event()

    def apply() -> None:
        folder = os.path.join(pbs.pbs_conf.get("PBS_MOM_HOME") or pbs.pbs_conf["PBS_HOME"], STATE_FOLDER)
        # The importer keeps compiled code there. The report's hook runs as the job's owner, who cannot.
        if event.type != pbs.EXECJOB_EPILOGUE and not os.path.lexists(folder):
            os.makedirs(folder, mode=0o700, exist_ok=True)
        load(package, "pbs_hooks.mom.hook.events", sources, folder).handle(pbs, task, config, folder, package, sources)

    task = guarded(pbs, "reading the job", lambda: task_for(pbs, event, config))
    if task:
        guarded(pbs, task, apply)
    event.accept()
