"""The hosts of the stand-in. Each has a MoM with its own PBS_HOME, and the first has the server too."""

import os
from pathlib import Path
from typing import Dict, Optional

from ..backend import MOM
from . import logs

FIRST = "standin"
PORT = "15002"
HARDWARE = {"arch": "linux", "mem": "16777216kb", "ncpus": str(os.cpu_count())}
_FOLDERS = ("mom_priv/jobs", "mom_priv/hooks/tmp", "spool", "aux", "tmp")
_DEFAULT_LOG_EVENTS = 975


class Host:
    """One host of the stand-in.

    Its `name` is also that of its MoM's own vnode. `log_events` is the MoM's $logevent.

    `declared` has what the MoM itself says of its vnodes, which is all that its hooks see of them.
    """

    def __init__(self, name: str, folder: Path, exec_folder: Path) -> None:
        self.name = name
        self.home = folder / "home"
        self.conf_file = folder / "pbs.conf"
        self.declared: Dict[str, Dict[str, str]] = {}
        self.stopped_at: Optional[float] = None
        self.log_events = _DEFAULT_LOG_EVENTS
        for each in _FOLDERS:
            (self.home / each).mkdir(parents=True)
        self.log_file = logs.LogFile(self.home, MOM)
        self.written_conf = {"PBS_HOME": str(self.home), "PBS_EXEC": str(exec_folder), "PBS_SERVER": FIRST}
        self.conf_file.write_text("".join(f"{key}={value}\n" for key, value in self.written_conf.items()))
        self.conf = {
            **self.written_conf,
            **dict.fromkeys(("PBS_MOM_HOME", "PBS_SERVER_HOST_NAME", "PBS_PRIMARY", "PBS_SCP"), ""),
            "PBS_ENVIRONMENT": str(self.home / "pbs_environment"),
            "PBS_TMPDIR": str(self.home / "tmp"),
            "PBS_CP": "/bin/cp",
            "PBS_RCP": str(exec_folder / "sbin" / "pbs_rcp"),
        }

    @property
    def is_up(self) -> bool:
        return self.stopped_at is None

    def hook_file(self, name: str, suffix: str) -> Path:
        return self.home / "mom_priv" / "hooks" / (name + suffix)

    def log(self, level: int, kind: str, name: str, message: str, program: str = "pbs_mom") -> None:
        if level & (self.log_events | logs.FORCE):
            self.log_file.event(level, program, kind, name, message)
