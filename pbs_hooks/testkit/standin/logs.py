"""The logs of the server and the MoMs, and the accounting log, in PBS's formats.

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


class LogFile:
    """One log of a daemon's."""

    def __init__(self, home: Path, name: str) -> None:
        self._path = home / FOLDERS[name] / time.strftime("%Y%m%d")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch()

    def event(self, level: int, program: str, kind: str, name: str, message: str) -> None:
        self.write(f"{_stamp()};{level & ~FORCE:04x};{program};{kind};{name};{message}")

    def write(self, line: str) -> None:
        with self._path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(line + "\n")

    def read(self) -> List[str]:
        return self._path.read_text(encoding="utf-8").splitlines()


class Logs:
    """The server's log and the accounting log. `settings` are the server's attributes."""

    def __init__(self, home: Path, host: str, settings: Mapping[str, str]) -> None:
        self._host = host
        self._settings = settings
        self.files = {name: LogFile(home, name) for name in (SERVER, ACCOUNTING)}

    def server(self, level: int, kind: str, name: str, message: str) -> None:
        if level & (int(self._settings.get("log_events", 0)) | FORCE):
            self.files[SERVER].event(level, f"Server@{self._host}", kind, name, message)

    def account(self, letter: str, name: str, fields: Mapping[str, object]) -> None:
        text = " ".join(f"{key}={value}" for key, value in fields.items())
        self.files[ACCOUNTING].write(f"{_stamp().partition('.')[0]};{letter};{name};{text}")


def _stamp() -> str:
    now = time.time()
    return f"{time.strftime('%m/%d/%Y %H:%M:%S', time.localtime(now))}.{int(now % 1 * 1e6):06}"
