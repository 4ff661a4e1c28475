"""What the benchmarks on a real server share. Like the live tests, they need a test server, and restore it."""

import contextlib
import datetime
import io
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from pbs_hooks import cli
from pbs_hooks.deploy.mom_hooks import MOM_HOOKS
from pbs_hooks.names import HOOKS
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.qstat import read_status
from pbs_hooks.testkit import MGR_CMD_CREATE, RSC, TEST_USER, PbsServer
from pbs_hooks.testkit.live import live_server

from .clusters import TYPES, attributes

EMPTY_HOOK = "import pbs\npbs.event().accept()\n"
# Asks the server for its schedulers every 50 ms, over one connection, until its input is closed.
PROBE = """
import select, sys, time
sys.path.append({folder!r})
import pbs_ifl
server = pbs_ifl.pbs_connect(None)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    began = time.time()
    pbs_ifl.pbs_statfree(pbs_ifl.pbs_statsched(server, None, None))
    print(time.time() - began, flush=True)
"""


class Bench:
    def __init__(self, server):
        self.server, self.commands = server, Commands.of_this_host()

    def qmgr(self, *lines):
        return self.commands.qmgr(lines)

    def declare(self, vnodes):
        self.size = len(vnodes)
        for name, kind in TYPES.items():
            self.server.manager(MGR_CMD_CREATE, RSC, {"type": kind, "flag": "h"}, name)
        self.server.add_sched_resource("model")
        self.server.add_vnodes({name: attributes(own) for name, own in vnodes.items()})

    def install(self, **config):
        (self.server.workdir / "site.json").write_text(json.dumps(config))
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main(["install", "--config", str(self.server.workdir / "site.json")]):
                raise SystemExit("nodefilter could not be installed")

    def enable(self, *names):
        """These hooks, and none of our others."""
        present = [each["id"] for each in self.server.status("hook") if each["id"] in (*HOOKS, *MOM_HOOKS, "empty")]
        enabled = {each["id"] for each in self.server.status("hook") if each["enabled"] == "true"}
        self.qmgr(
            *(f"set hook {name} enabled = {name in names}" for name in present if (name in names) != (name in enabled))
        )

    def shell(self, lines, user=TEST_USER):
        """The output of lines of bash. They go through a file, as there may be very many."""
        with tempfile.NamedTemporaryFile("w", dir=str(self.server.workdir)) as script:
            script.write("".join(line + "\n" for line in lines))
            script.flush()
            Path(script.name).chmod(0o644)
            return self.server.shell(f"bash {script.name} 2>&1", user).stdout

    def jobs(self, *options):
        return read_status(self.commands.run("qstat", "-f", *options))

    def server_id(self):
        return int((self.server.home / "server_priv" / "server.lock").read_text())

    def _log_file(self, daemon):
        return sorted((self.server.home / f"{daemon}_logs").iterdir())[-1]

    def log_size(self, daemon="server"):
        return self._log_file(daemon).stat().st_size

    def log(self, daemon="server", since=0):
        with self._log_file(daemon).open("rb") as file:
            file.seek(since)
            return file.read().decode(errors="replace")

    def count(self, *options):
        return len(self.commands.run("qselect", *options).split())

    def clear(self):
        while self.count():
            self.shell(["qselect | head -5000 | xargs qdel -Wforce"], "root")

    def until(self, done, seconds=600):
        began = time.time()
        while not done():
            if time.time() - began > seconds:
                raise SystemExit("gave up waiting for the server")
            time.sleep(0.2)
        return time.time() - began


@contextlib.contextmanager
def bench():
    with tempfile.TemporaryDirectory() as folder, live_server(Path(folder)) as backend:
        yield Bench(PbsServer(backend))


def logged_at(log, text):
    """This needs PBS_LOG_HIGHRES_TIMESTAMP=1 in pbs.conf."""
    line = next(line for line in log.splitlines() if text in line)
    return datetime.datetime.strptime(line.partition(";")[0], "%m/%d/%Y %H:%M:%S.%f").timestamp()


@contextlib.contextmanager
def stalls():
    """Gives a list, which is filled afterwards with the seconds that the server took for each answer to `PROBE`."""
    folder = Commands.of_this_host().exec_folder
    waits = []
    with tempfile.TemporaryFile("w+") as output:
        script = PROBE.format(folder=str(folder / "lib/python/altair"))
        probe = subprocess.Popen([str(folder / "bin/pbs_python"), "-c", script], stdin=subprocess.PIPE, stdout=output)
        while not os.fstat(output.fileno()).st_size and probe.poll() is None:
            time.sleep(0.05)
        try:
            yield waits
        finally:
            probe.communicate()
        output.seek(0)
        waits.extend(map(float, output))


def compared(title, samples, baseline):
    """Prints the median of each list of milliseconds, and its ratio to the baseline's."""
    medians = {name: statistics.median(each) for name, each in samples.items()}
    print(title)
    for name, median in medians.items():
        spread = f"({min(samples[name]):.1f} to {max(samples[name]):.1f})"
        print(f"  {name:<34}{median:9.2f} ms{median / medians[baseline]:7.2f}   {spread}", flush=True)
