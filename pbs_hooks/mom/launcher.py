"""The top of each script for execution hosts. Whatever a policy does, the event is accepted."""

import os

from pbs_hooks.hook.loader import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, Callable, Dict, List
else:
    import _signal as signal  # `signal` only adds enums to it, and importing those is a quarter of our cost.

STATE_FOLDER = "mom_priv/nodefilter"
# Well within the hooks' alarm, at which PBS would end the job.
SECONDS = 8


def policies(pbs: "Any", event: "Any", config: "Dict[str, Any]") -> "List[str]":
    """Confinement comes first, since the rankfile names its cores."""
    if event.type == pbs.EXECJOB_EPILOGUE:
        return ["report"]
    names = []
    if config["confinement"]["enabled"]:
        names.append("confinement")
    if event.type == pbs.EXECJOB_LAUNCH and config["environment"]["enabled"] and event.job.Resource_List["nf_request"]:
        names.append("environment")
    return names


def time_out(_number: int, _frame: object) -> None:
    raise TimeoutError(f"it took more than {SECONDS} s")


def guarded(pbs: "Any", name: str, work: "Callable[[], Any]") -> "Any":
    before = signal.signal(signal.SIGALRM, time_out)
    signal.alarm(SECONDS)
    try:
        return work()
    except Exception as error:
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
        load(package, "pbs_hooks.mom.events", sources, folder).handle(pbs, policy, config.get(policy, {}), folder)

    for policy in guarded(pbs, "reading the job", lambda: policies(pbs, event, config)) or ():
        guarded(pbs, policy, apply)
    event.accept()
