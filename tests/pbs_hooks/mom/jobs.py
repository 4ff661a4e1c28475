"""Running job scripts in a test, and reading what they print."""

import contextlib
import os
import re

import pytest

from pbs_hooks.mom.host.topology import TOPOLOGY_FILE
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import MGR_CMD_SET, SERVER
from tests.site import SMALL

CPUS = sorted(os.sched_getaffinity(0))
AFFINITY = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status"
two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two processors")
cores_0_and_1 = pytest.mark.skipif(CPUS != [0, 1], reason="needs the processors 0 and 1, and no others")
# With three MoMs, each is on another.
HOSTS = ("san1", "san2", "san3")


def select(*chunks):
    """One chunk on each MoM."""
    return "-l select=" + "+".join(f"1:{chunk}:nfilter=vnode=={host}" for chunk, host in zip(chunks, HOSTS))


def pbs(name):
    return Commands.of_this_host().exec_folder / "bin" / name


def options_of(script):
    return " ".join(re.findall(r"(?m)^#PBS (.*)", script))


def submit(site, options, body):
    script = site.write(
        f"job{len(os.listdir(str(site.server.workdir)))}.sh", f"#!/bin/bash\ncd $PBS_O_WORKDIR\n{body}\n"
    )
    return site.run(f"qsub -j oe -o {script.stem}.out {options} {script.name}"), script.with_suffix(".out")


def output(site, options, body):
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    job, path = submit(site, options, body)
    site.wait(job, job_state="F")
    return path.read_text(encoding="utf-8", errors="replace")


def outputs(site, options, **bodies):
    """Runs several scripts in turn in one job, each in a subshell. Gives the lines that each has printed."""
    script = "".join(f"(\n{body}\n) > printed.{name} 2>&1\n" for name, body in bodies.items())
    assert output(site, options, script) == ""
    paths = {name: site.server.workdir / f"printed.{name}" for name in bodies}
    return {name: path.read_text(encoding="utf-8", errors="replace").splitlines() for name, path in paths.items()}


def told(site, options, body=AFFINITY):
    """The job, which stays, and a function that gives what it has printed."""
    job, _ = submit(site, options, f"( {body}) > draft.$PBS_JOBID; mv draft.$PBS_JOBID told.$PBS_JOBID; sleep 300")
    path = site.server.workdir / f"told.{job}"
    return job, lambda: site.until(path.exists, True) or path.read_text().strip()


def program(site, name, text):
    site.write(name, f"#!/bin/bash\n{text}\n").chmod(0o755)


@contextlib.contextmanager
def changed(site, vnodes, **resources):
    """These vnodes of the small cluster have other resources for a while."""
    for vnode in vnodes:
        site.change(vnode, **resources)
    try:
        site.period()
        yield
    finally:
        for vnode in vnodes:
            site.change(vnode, **{name: SMALL[vnode].get(name, 0) for name in resources})
        site.period()


@contextlib.contextmanager
def made_up_host(site, xml):
    """The first MoM has this topology."""
    path = site.server.home / "mom_priv" / TOPOLOGY_FILE
    path.write_text(xml)
    try:
        yield
    finally:
        path.unlink()
