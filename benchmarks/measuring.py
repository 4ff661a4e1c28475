"""Running the command of this checkout, or of an earlier commit, and taking its time and its memory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attr

ROOT = Path(__file__).parent.parent
COMMAND = "import sys; from pbs_hooks.cli import main; sys.exit(main())"


@attr.frozen
class Measured:
    """One run: its `seconds` by the clock, its `cpu` seconds with those of its children, and its peak memory."""

    seconds: float
    cpu: float
    megabytes: float
    head: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu:.2f} s of CPU, {self.megabytes:.0f} MB"


def measure(arguments, checkout=ROOT, prelude=""):
    """Run the command in a new Python, after the statements of the `prelude`. `head` has the start of its output."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    environment["PYTHONPATH"] = str(checkout)
    with tempfile.TemporaryFile("w+") as out:
        began = time.perf_counter()
        words = [sys.executable, "-c", prelude + COMMAND, *map(str, arguments)]
        process = subprocess.Popen(words, stdout=out, cwd=str(checkout), env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if not os.WIFEXITED(status) or os.WEXITSTATUS(status) > 1:
            raise SystemExit(f"nodefilter {arguments[0]} has failed")
        out.seek(0)
        return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, out.read(2000))


def median_run(runs):
    """Give the run whose time is the median."""
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


@contextlib.contextmanager
def checkouts(commit):
    """Give this checkout under the name "now", and that of the `commit` too if there is one. Both are compiled."""
    with tempfile.TemporaryDirectory() as folder:
        found = {"now": ROOT}
        if commit:
            archive = subprocess.run(["git", "archive", commit], cwd=str(ROOT), stdout=subprocess.PIPE, check=True)
            subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
            found[commit] = Path(folder)
        for checkout in found.values():
            measure(["check", "--example"], checkout)
        yield found
