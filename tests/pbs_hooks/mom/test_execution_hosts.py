"""The policies on execution hosts."""

import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from nodefilter.values import format_size, read_size
from pbs_hooks.config import Config
from pbs_hooks.deploy.mom_hooks import MOM_HOOKS, mom_script
from pbs_hooks.mom.hook import script_top as launcher
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import HOOK, MGR_CMD_SET, NODE, SERVER

CPUS = sorted(os.sched_getaffinity(0))
AFFINITY = "sed -n 's/Cpus_allowed_list:.//p' /proc/self/status"
two_cores = pytest.mark.skipif(len(CPUS) < 2, reason="needs two processors")


@pytest.fixture
def site(bare):
    return bare.install(environment={})


def submit(site, options, body):
    script = site.write(f"job{len(os.listdir(str(site.server.workdir)))}.sh", f"#!/bin/sh\ncd $PBS_O_WORKDIR\n{body}\n")
    return site.run(f"qsub -j oe -o {script.stem}.out {options} {script.name}"), script.with_suffix(".out")


def output(site, options, body):
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    job, path = submit(site, options, body)
    site.wait(job, job_state="F")
    return path.read_text()


def told(site, options, body=AFFINITY):
    """The job, which stays, and what it has printed."""
    job, _ = submit(site, options, f"({body}) > draft.$PBS_JOBID; mv draft.$PBS_JOBID told.$PBS_JOBID; sleep 300")
    return (
        job,
        lambda: (
            site.until((site.server.workdir / f"told.{job}").exists, True)
            or (site.server.workdir / f"told.{job}").read_text().strip()
        ),
    )


THREADS = "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS $BLIS_NUM_THREADS"
FOUR_BY_FOUR = "-l select=1:ncpus=16:mpiprocs=4:node_filter=model==bro"


def test_each_rank_gets_its_threads_unless_the_user_has_set_them(site):
    assert output(site, FOUR_BY_FOUR, THREADS) == "4 4 4 4\n"
    assert output(site, f"-v MKL_NUM_THREADS=1 {FOUR_BY_FOUR}", THREADS) == "4 1 4 4\n"
    assert output(site, f"-v OMP_NUM_THREADS=2 {FOUR_BY_FOUR}", THREADS) == "4 2 2 2\n"
    assert output(site, "-l select=1:ncpus=16:mpiprocs=4", THREADS + " $NF_RANKFILE") == "16\n"


def test_the_job_is_told_the_value_that_the_scheduler_has_chosen(site):
    assert output(site, "-l select=3:ncpus=28:nfilter=model==pbs.same.a", "echo $NF_SAME_MODEL_A") == "bro\n"


def test_the_job_is_told_its_values_and_its_ranks(site):
    select = "1:ncpus=28:mpiprocs=2:nfilter=model==pbs.same+ranks=3:nfilter=switch==pbs.same.a.and.bigmem"
    values, *ranks = output(
        site, f"-l select={select}", "echo $NF_SAME_MODEL $NF_SAME_SWITCH_A $NF_RANKS; cat $NF_RANKFILE $PBS_NODEFILE"
    ).splitlines()
    assert values == "bro sw3 5"
    assert [re.sub("slot=[0-9,]+$", "", line) for line in ranks[:5]] == [
        f"rank {n}={host} " for n, host in enumerate(ranks[5:])
    ]


@pytest.mark.pbs_live
@pytest.mark.parametrize("options", ["-l ncpus=1", FOUR_BY_FOUR])
def test_a_task_gets_its_environment_unchanged(site, options):
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    script = site.write("echo.sh", '#!/bin/sh\nprintf %s "$A"\n')
    site.wait(site.run(f"A='a\\,b' qsub -v A -j oe -o echo.out {options} {script}"), job_state="F")
    assert script.with_suffix(".out").read_text() == "a\\,b"


def test_the_files_go_with_the_job_and_none_is_in_aux(site):
    body = "echo $NF_RANKFILE; ls $(dirname $PBS_NODEFILE) | grep -v ^[0-9]; rm -r $TMPDIR/* 2>&-; wc -l < $NF_RANKFILE"
    path, lines = output(site, FOUR_BY_FOUR, body).split()
    assert lines == "4"
    site.until(lambda: os.path.exists(path), False)


def test_a_job_is_refused_if_a_link_lies_in_the_place_of_its_tmpdir(site):
    parent = os.path.dirname(output(site, "-l select=1:host=san1", "echo $TMPDIR").strip())
    job = site.qsub("-h -l select=ranks=1:host=san1")
    target = site.server.workdir / "target"
    target.mkdir()
    os.symlink(str(target), f"{parent}/pbs.{job}")
    site.run(f"qrls {job}")
    assert site.server.log_match(f"nodefilter: {parent}/pbs.{job} is there already, and is no folder. Remove it.")
    assert not os.listdir(str(target))


def test_a_moms_own_home_is_followed(tmp_path):
    pbs = mock.MagicMock(pbs_conf={"PBS_HOME": "/nowhere", "PBS_MOM_HOME": str(tmp_path)})
    with mock.patch.object(launcher, "load") as load:
        launcher.launch(pbs, "", None, {})
    load().handle.assert_called_once_with(pbs, mock.ANY, {}, f"{tmp_path}/mom_priv/nodefilter")


@pytest.fixture
def mom_home(site):
    """The MoM runs in this PBS_MOM_HOME."""
    own = site.server.home / "own_mom_home"
    copied = "aux checkpoint mom_logs mom_priv pbs_environment spool undelivered"
    site.server.stop_mom()
    site.run(f"cd {site.server.home}; mkdir -m 755 {own}; cp -a {copied} {own}", "root")
    conf = Path(os.environ.get("PBS_CONF_FILE", "/etc/pbs.conf")).read_text()
    (own / "pbs.conf").write_text(f"{conf}PBS_MOM_HOME={own}\n")
    pbs_mom = Commands.of_this_host().exec_folder / "sbin" / "pbs_mom"
    site.run(f"PBS_CONF_FILE={own}/pbs.conf {pbs_mom} > /dev/null 2>&1", "root")
    site.server.expect(NODE, {"state": "free"}, "bro1")
    yield own
    site.run(f"pid=$(cat {own}/mom_priv/mom.lock); kill $pid; while [ -e /proc/$pid/exe ]; do sleep 0.1; done", "root")
    shutil.rmtree(str(own))


@pytest.mark.pbs_live
def test_a_job_gets_its_layout_from_a_mom_with_a_home_of_its_own(site, mom_home):
    body = "dirname $PBS_NODEFILE; wc -l < $NF_RANKFILE; PMI_RANK=1 $NF_BIND printenv OMP_NUM_THREADS"
    assert output(site, FOUR_BY_FOUR, body).split() == [f"{mom_home}/aux", "4", "4"]
    assert (mom_home / "mom_priv/nodefilter/cores").exists()
    assert not (site.server.home / "mom_priv/nodefilter/cores").exists()
    site.until(lambda: os.listdir(str(mom_home / "aux")), [])


def test_a_plain_job_loses_the_variables_that_came_from_one_of_ours(site):
    inherited = "-v NF_RANKFILE=gone,NF_MINE=1,NF_VARIABLES=NF_RANKFILE:NF_VARIABLES"
    assert output(site, inherited, "env | grep ^NF_") == "NF_MINE=1\n"


@two_cores
def test_two_jobs_on_one_host_get_different_cores_from_their_rankfiles(site):
    jobs = [told(site, "-l select=ranks=1:host=bro1", "cat $NF_RANKFILE") for _ in range(2)]
    assert len({printed() for _, printed in jobs}) == 2


@two_cores
@pytest.mark.pbs_live
def test_a_job_gets_the_core_of_a_suspended_job_and_not_of_a_running_one(site):
    def start():
        job, printed = told(site, "-l select=ranks=1:host=bro1", "cat $NF_RANKFILE")
        return job, printed()

    last, cores = [start() for _ in CPUS][-1]
    site.run(f"qsig -s suspend {last}", "root")
    site.wait(last, job_state="S")
    assert start()[1] == cores


def test_each_policy_has_a_hook_only_while_it_is_on(bare):
    def installed(**config):
        hooks = bare.install(**{"environment": {}, **config}).server.status(HOOK)
        return {each["id"]: each["event"] for each in hooks if each["id"] in MOM_HOOKS}

    # As an earlier release has left it.
    bare.server.create_import_hook("nodefilter_launch", {"event": "execjob_launch"}, "import pbs")
    assert installed() == {"nodefilter_begin": "execjob_begin"}
    assert installed(environment={"enabled": False}, report={"enabled": True}) == {
        "nodefilter_report": "execjob_epilogue"
    }
    assert installed(confinement={"enabled": True}) == {
        "nodefilter_begin": "execjob_begin",
        "nodefilter_launch": "execjob_launch,execjob_attach",
    }
    assert bare.cli("doctor")[0] == 0


@pytest.fixture
def confined(bare):
    return bare.install(environment={}, confinement={"enabled": True})


BUSY = """
import hashlib, os, threading
def spin():
    for _ in range(100):
        hashlib.sha256(block).digest()
        seen.add(open("/proc/thread-self/stat").read().split()[38])
block, seen = bytes(2**20), set()
threads = [threading.Thread(target=spin) for _ in range(8)]
[each.start() for each in threads], [each.join() for each in threads]
print(*seen)
"""


@two_cores
def test_two_one_core_jobs_with_busy_threads_stay_on_different_cores(confined):
    confined.scheduling(False)
    python = "/usr/bin/python3" if confined.is_live else sys.executable
    jobs = [told(confined, "-l ncpus=1", f"{python} {confined.write('busy.py', BUSY)}") for _ in range(2)]
    confined.scheduling(True)
    first, second = (printed().split() for _, printed in jobs)
    assert len(first) == len(second) == 1 and first != second


@two_cores
def test_cores_stay_taken_across_a_mom_restart_and_come_back_at_the_end(confined):
    first, printed = told(confined, "-l ncpus=1")
    taken = printed()
    confined.server.restart_mom()
    assert told(confined, "-l ncpus=1")[1]() != taken
    confined.server.delete(first, wait=True)
    assert told(confined, "-l ncpus=1")[1]() == taken


def test_a_host_with_too_few_cores_logs_it_and_lets_the_job_run(confined):
    confined.change("bro1", ncpus=4096)
    assert output(confined, "-l ncpus=4096", "env -u OMP_NUM_THREADS nproc") == f"{len(CPUS)}\n"
    assert confined.server.log_match(f"PBS gave the job 4096 cores here, and only {len(CPUS)} of the host's")


def test_the_cpu_time_limit(bare):
    site = bare.install(confinement={"enabled": True, "cpu_seconds_per_core": 30})
    assert output(site, "-l ncpus=2", "ulimit -t") == "60\n"


@two_cores
def test_confinement_keeps_within_what_an_earlier_hook_has_allowed(confined):
    body = f"import os; os.sched_setaffinity(os.getppid(), [{CPUS[-1]}])"
    confined.server.create_import_hook("earlier", {"event": "execjob_launch", "order": 100}, body)
    confined.server.sleep(1)
    assert output(confined, "-l ncpus=1", AFFINITY) == f"{CPUS[-1]}\n"


def test_a_policy_that_fails_is_logged_and_the_job_runs(confined):
    folder = confined.server.home / "mom_priv" / "nodefilter"
    shutil.rmtree(str(folder), ignore_errors=True)
    folder.write_text("")
    try:
        assert output(confined, FOUR_BY_FOUR, "echo ran") == "ran\n"
    finally:
        folder.unlink()
    assert confined.server.log_match("nodefilter: confinement failed, and the job goes on without it")


def test_the_reports_figures_are_those_of_qstat(bare):
    site = bare.install(report={"enabled": True})
    line = "-l select=2:ncpus=2:mem=1gb:node_filter=model==bro,place=scatter,walltime=600"
    text = output(site, line, "echo own; timeout 2 sh -c 'while :; do :; done'")
    (job,) = site.server.status("job")
    rows = dict(row.split(None, 1) for row in text.splitlines()[3:])
    used = {name: job[f"resources_used.{name}"] for name in ("cput", "mem", "walltime")}
    assert text.startswith(f"own\n\nUsage of job {job['id']}\n")
    assert (rows["select"], rows["nodes"]) == ("2:ncpus=2:mem=1gb:node_filter=model==bro", "bro[1-2]")
    assert rows["time"] == f"00:10:00 asked, {used['walltime']} used"
    # With several MoMs the two chunks are on different ones, and the figures are those of the first.
    chunks = 2 if len(site.server.hostnames) == 1 else 1
    assert re.fullmatch(rf"{2 * chunks} asked, [0-9.]+ used on average \(cput {used['cput']}\)", rows["cores"])
    assert rows["memory"] == f"{chunks}gb asked, {format_size(read_size(used['mem']))} used"


def test_the_script_for_execution_hosts_carries_no_parser():
    assert not re.search(r"(?m)^\s*(import|from) (lark|attr|sortedcontainers)\b", mom_script(Config()))


@pytest.mark.pbs_live
def test_the_job_is_told_its_alternative_and_its_several_values(site):
    options = "-l select=99:ncpus=28 -l select2=2:ncpus=28:nfilter=switch==pbs.distinct"
    assert output(site, options, "echo $NF_ALTERNATIVE $NF_SAME_SWITCH") == "2 sw1,sw2\n"
