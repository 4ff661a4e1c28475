"""The logs of the server and the MoM, and the accounting log, in PBS's formats.

They are files, since some hooks on the execution host run in processes of their own.
"""

import time
from pathlib import Path
from typing import List, Mapping

from ..backend import ACCOUNTING, MOM, SERVER

# The bits of `log_events`.
ERROR = 0x1
SYSTEM = 0x2
ADMIN = 0x4
JOB = 0x8
USAGE = 0x10
DEBUG = 0x80
DEBUG2 = 0x100
RESV = 0x200
DEBUG3 = 0x400
FORCE = 0x8000
FOLDERS = {SERVER: "server_logs", MOM: "mom_logs", ACCOUNTING: "server_priv/accounting"}
_MOM_DEFAULT = 975


class Logs:
    """`settings` are the server's attributes. `mom_events` is the MoM's $logevent."""

    def __init__(self, home: Path, host: str, settings: Mapping[str, str]) -> None:
        self._host = host
        self._settings = settings
        self.mom_events = _MOM_DEFAULT
        self._paths = {name: home / folder / time.strftime("%Y%m%d") for name, folder in FOLDERS.items()}
        for path in self._paths.values():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    def server(self, level: int, kind: str, name: str, message: str) -> None:
        if level & (int(self._settings.get("log_events", 0)) | FORCE):
            self._write(SERVER, f"{_stamp()};{level & ~FORCE:04x};Server@{self._host};{kind};{name};{message}")

    def mom(self, level: int, kind: str, name: str, message: str, program: str = "pbs_mom") -> None:
        if level & (self.mom_events | FORCE):
            self._write(MOM, f"{_stamp()};{level & ~FORCE:04x};{program};{kind};{name};{message}")

    def account(self, letter: str, name: str, fields: Mapping[str, object]) -> None:
        text = " ".join(f"{key}={value}" for key, value in fields.items())
        self._write(ACCOUNTING, f"{_stamp().partition('.')[0]};{letter};{name};{text}")

    def _write(self, log: str, line: str) -> None:
        with self._paths[log].open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(line + "\n")

    def read(self, log: str) -> List[str]:
        return self._paths[log].read_text(encoding="utf-8").splitlines()


def _stamp() -> str:
    now = time.time()
    return f"{time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(now))}.{int(now % 1 * 1e6):06}"
