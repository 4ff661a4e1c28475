"""One connection to the server, through PBS's C library. A command for each look would use up the reserved ports."""

import ctypes
import shutil
import subprocess
import tempfile

from pbs_hooks.testkit import TEST_USER

_UNKNOWN_JOB = 15001


class _Attribute(ctypes.Structure):
    pass


class _Status(ctypes.Structure):
    pass


_TEXT = ctypes.c_char_p
_Attribute._fields_ = [
    ("next", ctypes.POINTER(_Attribute)),
    ("name", _TEXT),
    ("resource", _TEXT),
    ("value", _TEXT),
    ("op", ctypes.c_int),
]
_Status._fields_ = [
    ("next", ctypes.POINTER(_Status)),
    ("name", _TEXT),
    ("attributes", ctypes.POINTER(_Attribute)),
    ("text", _TEXT),
]


class Client:
    def __init__(self, exec_folder, scratch):
        self._qsub = str(exec_folder / "bin" / "qsub")
        # qsub leaves a daemon behind with a connection of its own, and finds it again through this folder.
        self._folder = tempfile.mkdtemp(dir=str(scratch))
        shutil.chown(self._folder, TEST_USER)
        self._library = ctypes.CDLL(str(exec_folder / "lib" / "libpbs.so"))
        self._errno = getattr(self._library, "__pbs_errno_location")
        self._errno.restype = ctypes.POINTER(ctypes.c_int)
        self._library.pbs_statjob.restype = ctypes.POINTER(_Status)
        self._connection = self._library.pbs_connect(None)
        if self._connection < 0:
            raise SystemExit("cannot connect to the server")

    def close(self):
        self._library.pbs_disconnect(self._connection)

    def submit(self, arguments):
        qsub = ["env", f"PBS_TMPDIR={self._folder}", self._qsub, *arguments, "--", "/bin/true"]
        return subprocess.check_output(["runuser", "-u", TEST_USER, "--", *qsub], cwd="/").decode().strip()

    def job(self, name, *wanted):
        return self.jobs(*wanted, name=name)[name]

    def jobs(self, *wanted, name=""):
        """Each job's attributes, under names such as `estimated.start_time`."""
        names = None
        for each in wanted:
            names = ctypes.pointer(_Attribute(names, each.encode(), None, b""))
        first = self._library.pbs_statjob(self._connection, name.encode(), names, None)
        if not first and self._errno().contents.value not in (0, _UNKNOWN_JOB):
            raise SystemExit(f"cannot list the jobs: PBS error {self._errno().contents.value}")
        jobs = {job.name.decode(): dict(map(_pair, _linked(job.attributes))) for job in _linked(first)}
        self._library.pbs_statfree(first)
        return jobs

    def kill(self, name):
        """A MoM that only pretends to run jobs ignores qdel, and crashes at qdel -Wforce."""
        if self._library.pbs_sigjob(self._connection, name.encode(), b"SIGKILL", None):
            raise SystemExit(f"cannot kill the job {name}")


def _linked(pointer):
    while pointer:
        yield pointer.contents
        pointer = pointer.contents.next


def _pair(attribute):
    return b".".join(filter(None, [attribute.name, attribute.resource])).decode(), attribute.value.decode()
