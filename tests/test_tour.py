"""One pass through every command and every hook in the server, which the core of the live suite needs."""

import json
import re
import time

import pytest

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.testkit import MATCH_RE, MGR_CMD_CREATE, RESV, RSC, TEST_USER, Reservation
from tests.conftest import ROOT
from tests.pbs_hooks.mom.launchers import compile_ranks, module

pytestmark = pytest.mark.core


def test_a_day_on_a_busy_cluster(site, cli, tmp_path):
    def printed(*words):
        status, out, error = cli(*words)
        assert status == 0, (words, out, error)
        return out

    site.fill("has1", "has2", "has3", "bro1", "bro2", "bro3")
    site.queue("other")
    assert printed("nodes", "ncpus==24", "--list").split() == ["has1", "has2", "has3"]
    assert "san[1-3]" in printed("classes")
    options = "-l select=2:ncpus=24:node_filter=ncpus.ge.24.and.ncpus.le.28"
    assert json.loads(printed("check", "--json", "--", *options.split()))["now"] is False

    job = site.qsub(f"{options} -l walltime=01:00:00")
    assert printed("show", job).startswith(options)
    assert "busy" in printed("why", job) and job in printed("why", "--all")
    assert "does not match the filter" in site.refused(f"qrun -H '(san1:ncpus=24)+(san2:ncpus=24)' {job}", "root")
    site.run(f"qmove other {job}", "root")
    site.run(f"qalter -l select=2:ncpus=16:node_filter=ncpus.lt.24.and.host!=san2 {job}", "root")
    assert site.vnodes(job) == ["san1", "san3"]

    assert "2" in printed("status") and json.loads(printed("config"))["period"] == 1
    assert "ok" in printed("doctor")
    assert "nodefilter" in printed("completion", "bash")
    assert json.loads(printed("bind", "--json", "1:ncpus=1"))[0]["rank"] == 0
    assert "install.qmgr" in printed("bundle", "--output", tmp_path / "bundle")
    (tmp_path / "hook.py").write_text("import pbs")
    assert printed("try", tmp_path / "hook.py", "--event", "queuejob", "--live").startswith("Accepted.")
    site.server.delete(job, wait=True)
    site.server.accounting_match(f";E;{job};")
    assert "filter" in printed("report", site.server.home / "server_priv" / "accounting")
    assert printed("uninstall") and "node_filter" in site.refusal("-l node_filter=bigmem")


@pytest.mark.pbs_live
def test_a_reservation_an_exclusion_and_a_probe(site, cli):
    start = int(time.time()) + 9999
    select = {"Resource_List.select": "2:ncpus=16:node_filter=ncpus==24", "reserve_start": start}
    name = site.server.submit(Reservation(attrs={**select, "reserve_end": start + 60}))
    name = site.server.expect(RESV, {"resv_nodes": (MATCH_RE, r"^\(has.*\+\(has")}, name)["id"]
    assert site.run(f"pbs_ralter -I 30 -l select=1:ncpus=16 {name}").endswith("CONFIRMED")
    site.server.expect(RESV, {"resv_nodes": (MATCH_RE, r"^\(has[^+]*$")}, name)

    site.qmgr("set server acl_roots = root")
    job = site.qsub("-h -l select=1:ncpus=28:node_filter=model==bro", "root")
    assert cli("exclude", "bro[1-2]")[0] == 0
    site.run(f"qrls {job}", "root")
    assert site.vnodes(job) == ["bro3"]
    assert cli("doctor", "--probe", TEST_USER)[0] == 0


@pytest.mark.pbs_live
def test_the_readmes_examples_start_and_an_mpi_program_runs_bound_in_one(empty, cli):
    site, server = empty, empty.server
    server.use_moms(3)
    for name, definition in example_settings().resources.items():
        if not server.status(RSC, id=name):
            server.manager(MGR_CMD_CREATE, RSC, definition, name)
    server.add_vnodes({name: {k: v for k, v in own.items() if k != "state"} for name, own in example_nodes().items()})
    assert cli("install")[0] == 0
    compile_ranks(site, "Open MPI 4", "model")
    script = f"#!/bin/bash\ncd $PBS_O_WORKDIR\n{module(site, 'Open MPI 4')}"
    site.write("job.sh", script + "(echo $NF_RANKS; $NF_RUN -n 2 ./model) &> draft; mv draft $PBS_JOBID; sleep 300\n")
    printed = []
    for line in re.findall(r"(?m)^qsub .*", (ROOT / "README.md").read_text())[:3]:
        job = site.run(line)
        site.until((server.workdir / job).exists, True)
        ranks, *lines = (server.workdir / job).read_text().splitlines()
        printed.append((ranks, sorted(re.sub(r"sum=1 \w+ cpus=\d ", "bound ", each) for each in lines)))
        server.delete(job, wait=True)
    assert [ranks for ranks, _ in printed] == ["320", "1201", "1600"]
    assert printed[-1][1] == ["model 0 bound threads=1", "model 1 bound threads=1"]
