"""Tests against a real server. They reconfigure it, so it must be a one-host test server with no jobs.

Run them as root, with NODEFILTER_LIVE_USER naming an ordinary user who can submit jobs.
"""

import json
import os
import pwd
import signal
import subprocess
import time

import pytest

from pbs_hooks.cli import main
from pbs_hooks.commands import Commands
from pbs_hooks.example import example_nodes, example_settings
from pbs_hooks.readers.nodes import read_nodes

USER = os.environ.get("NODEFILTER_LIVE_USER")
PERIOD = 4


class Live:
    def __init__(self):
        self.commands = Commands.of_this_host()
        self.run = self.commands.run
        self.sched_config = self.commands.home / "sched_priv" / "sched_config"
        self.folder = pwd.getpwnam(USER).pw_dir

    def qmgr(self, *lines):
        return self.commands.qmgr(lines)

    def shell(self, line):
        """Runs a line in the user's bash, exactly as typed. Gives the exit status and all output."""
        script = f"PATH={self.commands.exec_folder}/bin:$PATH; {line}"
        done = subprocess.run(
            ["runuser", "-u", USER, "--", "bash", "-c", script],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = done.stdout.decode().strip()
        print(f"\n$ {line}\n{output}")
        return done.returncode, output

    def submit(self, line):
        status, output = self.shell(line)
        assert status == 0, output
        return output

    def write(self, name, text):
        with open(os.path.join(self.folder, name), "w") as file:
            file.write(text)

    def job(self, job_id):
        lines = self.run("qstat", "-f", job_id).replace("\n\t", "").splitlines()
        return {key.strip(): value for key, _, value in (line.partition(" = ") for line in lines)}

    def until(self, what, found, seconds=60):
        deadline = time.time() + seconds
        while not found():
            assert time.time() < deadline, f"gave up waiting for {what()}"
            time.sleep(0.2)

    def wait(self, job_id, key, text):
        self.until(lambda: f"{text} in {key} of {self.job(job_id)}", lambda: text in self.job(job_id).get(key, ""))
        return self.job(job_id)

    def vnodes(self, job_id):
        """Where the job starts, in the order of its chunks."""
        job = self.wait(job_id, "job_state", "R")
        names = [part.strip("()").partition(":")[0] for part in job["exec_vnode"].split("+")]
        print(f"select={job['Resource_List.select']} started on {len(names)}: {' '.join(names[:4])} ... {names[-1]}")
        return names

    def periods(self, number=1):
        time.sleep(number * PERIOD + 3)

    def clear(self):
        jobs = self.run("qselect").split()
        if jobs:
            subprocess.run([str(self.commands.exec_folder / "bin" / "qdel"), "-Wforce", *jobs])
        self.until(lambda: "the jobs to go", lambda: not self.run("qselect").strip())

    def schedule_by(self, text):
        self.sched_config.write_text(text)
        self.qmgr("set sched default log_events = 767")

    def declare_example_cluster(self, scratch):
        """One MoM stands for all of its vnodes."""
        nodes, settings = example_nodes(), self.qmgr("print server")
        for name, definition in example_settings().resources.items():
            if f"create resource {name}\n" not in settings:
                self.qmgr(f"create resource {name} type={definition['type']},flag={definition['flag']}")
        own = next(iter(read_nodes(self.run("pbsnodes", "-av"))))
        lines = ["$configversion 2", f"{own}: resources_available.ncpus = 0", f"{own}: resources_available.mem = 0"]
        lines += [
            f"{name}: {key} = {value}" for name, each in nodes.items() for key, value in each.items() if key != "state"
        ]
        (scratch / "vnodes").write_text("\n".join(lines) + "\n")
        mom = str(self.commands.exec_folder / "sbin" / "pbs_mom")
        if "example" not in subprocess.check_output([mom, "-s", "list"]).decode().split():
            subprocess.check_call([mom, "-s", "insert", "example", str(scratch / "vnodes")])
            os.kill(int((self.commands.home / "mom_priv" / "mom.lock").read_text()), signal.SIGHUP)
        self.until(lambda: "the vnodes", lambda: set(nodes) <= set(read_nodes(self.run("pbsnodes", "-av"))))


@pytest.fixture(scope="session")
def live_server(tmp_path_factory):
    if not USER:
        pytest.skip("needs a PBS test server: set NODEFILTER_LIVE_USER (see docs/development.md)")
    server, scratch = Live(), tmp_path_factory.mktemp("live")
    assert not server.run("qselect").strip(), "the server has jobs, so it is no test server"
    server.declare_example_cluster(scratch)
    server.write("job.sh", "#!/bin/sh\ncp $PBS_NODEFILE nodefile.$PBS_JOBID\nsleep 300\n")
    (scratch / "site.json").write_text(json.dumps({"period": PERIOD, "aliases": {"cheap": "model in [san,ivy]"}}))
    assert main(["install", "--config", str(scratch / "site.json")]) == 0
    yield server
    assert main(["uninstall"]) == 0


@pytest.fixture
def live(live_server):
    before = live_server.sched_config.read_text()
    yield live_server
    live_server.clear()
    live_server.qmgr("set server scheduling = true")
    live_server.schedule_by(before)
