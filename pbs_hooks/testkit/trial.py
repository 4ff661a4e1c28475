"""Firing one hook once on the stand-in, for `nodefilter try`. A job's script is read, and never run."""

import tempfile
from pathlib import Path
from typing import Dict, List, Optional, Sequence

import attr

from nodefilter.errors import Error
from pbs_hooks.server.pbsnodes import Nodes
from pbs_hooks.server.qmgr import ServerSettings

from .backend import Context, Result
from .client import PbsServer
from .errors import NotModelled, PbsError
from .names import HOOK, JOB, MGR_CMD_SET, RESV, ROOT_USER, SERVER
from .sites import SiteCopy
from .standin import stand_in
from .standin.hooks.journal import Run
from .standin.server import StandIn

_NAME = "trial"
_EVERY_CLASS = 4095
_WITHOUT_A_REQUEST = ("periodic", "exechost_periodic", "exechost_startup")
_BEFORE_THE_START = ("queuejob", "postqueuejob", "modifyjob", "movejob")
# The verdict of a hook for one of these is followed by the server's own checks.
_REQUESTS = ("queuejob", "modifyjob", "movejob", "resvsub", "modifyresv")
_LATER_COMMANDS = {
    "modifyjob": "qalter",
    "movejob": "qmove",
    "modifyresv": "pbs_ralter",
    "execjob_preterm": "qdel",
    "resv_end": "pbs_rdel",
}
_INTERVAL = 120
_ALARM = 30
# nodefilter's hooks have the orders 1 and 1000.
_ORDER = 100


@attr.frozen
class Trial:
    """A hook, and the request that is to set it off.

    `arguments` are those of qsub or pbs_rsub, and `change` those of the qalter, qmove or pbs_ralter after it.
    """

    script: str
    event: str
    user: str
    arguments: Sequence[str] = ()
    change: Sequence[str] = ()
    config: Optional[str] = None
    with_nodefilter: bool = False


@attr.frozen
class Finding:
    """What a trial has shown.

    `objection` is the server's refusal of what the hook has accepted. `stored` is the job that it keeps.
    """

    run: Run
    objection: str
    stored: Dict[str, str]
    left_out: List[str]


def try_hook(trial: Trial, nodes: Nodes, settings: ServerSettings) -> Finding:
    """Run the trial on a stand-in that has these vnodes and settings, and say what the hook has done."""
    folder = Path.cwd()
    with tempfile.TemporaryDirectory(prefix="nodefilter-") as scratch, stand_in(Path(scratch), False) as backend:
        try:
            return _Attempt(trial, backend, folder).make(nodes, settings)
        except NotModelled as error:
            raise Error(f"the stand-in does not model {error.args[0]}. Try this on a test server.") from None
        except PbsError as error:
            raise Error(error.msg[0].partition("default: ")[2] or str(error)) from None


class _Attempt:
    def __init__(self, trial: Trial, backend: StandIn, folder: Path) -> None:
        self._trial = trial
        self._backend = backend
        self._server = PbsServer(backend)
        self._context = Context(folder)
        self._journal = backend.keep_journal(_NAME)
        self._is_of_reservation = "resv" in trial.event

    def make(self, nodes: Nodes, settings: ServerSettings) -> Finding:
        event = self._trial.event
        copy = SiteCopy(self._server)
        copy.make(nodes, settings)
        if self._trial.with_nodefilter:
            self._server.install_nodefilter()
        self._install()
        reply = Result(0) if event in _WITHOUT_A_REQUEST else self._request()
        self._wait()
        runs = self._journal.runs()
        jobs = self._server.status(JOB)
        if not runs:
            reason = reply.stderr.strip() or (jobs and jobs[0].get("comment")) or "nothing set it off"
            raise Error(f"it did not come to {event}: {reason}")
        objection = reply.stderr.strip() if event in _REQUESTS and runs[0].refusal is None else ""
        return Finding(runs[0], objection, jobs[0] if jobs and event in _BEFORE_THE_START else {}, copy.left_out)

    def _install(self) -> None:
        """Set the server and the MoM up for the trial, and install the hook.

        The hook is enabled last, since a MoM runs a periodic hook at once.
        """
        trial = self._trial
        server = self._server
        server.manager(
            MGR_CMD_SET, SERVER, {"log_events": _EVERY_CLASS, "scheduling": trial.event not in _BEFORE_THE_START}
        )
        server.manager(MGR_CMD_SET, SERVER, {"acl_roots": ROOT_USER})  # An admin tries a hook as root.
        self._backend.reload_mom({"$logevent": str(_EVERY_CLASS)})
        server.create_import_hook(_NAME, {"event": trial.event, "order": _ORDER, "enabled": False}, trial.script)
        if trial.config is not None:
            server.import_hook_config(_NAME, trial.config)
        server.manager(MGR_CMD_SET, HOOK, {"enabled": True}, _NAME)

    def _request(self) -> Result:
        trial = self._trial
        command = "pbs_rsub" if self._is_of_reservation else "qsub"
        reply = self._backend.run([command, *trial.arguments], trial.user, "", self._context)
        if reply.returncode or trial.event not in _LATER_COMMANDS:
            return reply
        names = [each["id"] for each in self._server.status(RESV if self._is_of_reservation else JOB)]
        argv = [_LATER_COMMANDS[trial.event], *trial.change, *names[:1]]
        return self._backend.run(argv, trial.user, "", self._context) if names else reply

    def _wait(self) -> None:
        event = self._trial.event
        if event == "exechost_startup":
            self._server.restart_mom()
        if event == "resv_begin":
            self._backend.skip_to_reservation()
        for _ in range(_INTERVAL + _ALARM + 1):
            if self._journal.runs():
                return
            self._server.sleep(1)
