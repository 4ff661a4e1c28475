"""The policies on execution hosts."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from nodefilter.values import format_size, read_size
from pbs_hooks.config import Config
from pbs_hooks.deploy.mom_hooks import MOM_HOOKS, mom_script
from pbs_hooks.mom.hook import script_top as launcher
from pbs_hooks.mom.host.files import text_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.testkit import HOOK, MATCH_RE, MGR_CMD_SET, NODE, SERVER
from tests.conftest import ROOT
from tests.pbs_hooks.deploy.test_bundle import python
from tests.pbs_hooks.mom.jobs import (
    AFFINITY,
    CPUS,
    cores_0_and_1,
    made_up_host,
    output,
    pbs,
    program,
    submit,
    told,
    two_cores,
)
from tests.topologies import xml


@pytest.fixture
def site(bare):
    return bare.install(environment={})


THREADS = "echo $OMP_NUM_THREADS $MKL_NUM_THREADS $OPENBLAS_NUM_THREADS $BLIS_NUM_THREADS"
FOUR_BY_FOUR = "-l select=1:ncpus=16:mpiprocs=4:node_filter=model==bro"


def test_each_rank_gets_its_threads_unless_the_user_has_set_them_and_blas_is_left_alone(site):
    in_a_rank = f"PMI_RANK=0 $NF_BIND sh -c '{THREADS}'"
    assert output(site, FOUR_BY_FOUR, f"{in_a_rank}; export OMP_NUM_THREADS=1; {in_a_rank}") == "4\n1\n"
    assert output(site, f"-v MKL_NUM_THREADS=1,OMP_NUM_THREADS=2 {FOUR_BY_FOUR}", in_a_rank) == "2 1\n"
    assert output(site, "-l select=1:ncpus=16:mpiprocs=4", THREADS + " $NF_RANKFILE") == "16\n"


@pytest.mark.core
def test_a_filter_adds_only_variables_that_begin_with_nf(site):
    def seen(options):
        body = "env | grep -v ^NF_ | sed s/$PBS_JOBID/ID/ | grep -v '^PBS_JOB[CN]\\|^_=' | sort"
        return output(site, f"-l select=1:ngpus=1:vnode='gpu1[0]'+1:vnode=san1 {options}", body)

    with made_up_host(site, xml(cores=2, gpus=(0, 0))):
        assert seen("-l node_filter=host!=bro1") == seen("")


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
    load().handle.assert_called_once_with(pbs, mock.ANY, {}, f"{tmp_path}/mom_priv/nodefilter", "", None)


def test_the_limit_on_our_time_ends_a_read_that_hangs(tmp_path):
    os.mkfifo(str(tmp_path / "cpulist"))
    pbs = mock.MagicMock()
    with mock.patch.object(launcher, "SECONDS", 1):
        assert launcher.guarded(pbs, "reading", lambda: text_of(str(tmp_path / "cpulist")) + "went on") is None
    assert "reading failed, and the job goes on without it: OutOfTime(" in pbs.logjobmsg.call_args[0][1]


@pytest.fixture
def mom_home(site):
    """The MoM runs in this PBS_MOM_HOME."""
    own = site.server.home / "own_mom_home"
    copied = "aux checkpoint mom_logs mom_priv pbs_environment spool undelivered"
    site.server.stop_mom()
    site.run(f"cd {site.server.home}; mkdir -m 755 {own}; cp -a {copied} {own}", "root")
    # An earlier test may have left a record of cores.
    for home in (site.server.home, own):
        shutil.rmtree(str(home / "mom_priv" / "nodefilter"), ignore_errors=True)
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


WITH_GPUS = "-l select=1:ngpus=2:cores_per_gpu=1:part=a:host=gpu1"
OF_OURS = "env | grep '^NF_\\|^CUDA_\\|_agent=' | cut -d= -f1 | LC_ALL=C sort | xargs"


@pytest.mark.core
def test_show_gives_back_the_owners_variables_and_none_of_ours(site, cli):
    given = "-v 'NAME=josé,NF_MINE=1,PBS_MINE=2'"
    with made_up_host(site, xml(cores=2, gpus=(0, 0))):
        job, printed = told(site, f"{given} {WITH_GPUS}", "echo $NAME $CUDA_VISIBLE_DEVICES")
        assert printed() == "josé 0,1"
    site.wait(job, Variable_List=(MATCH_RE, "NF_VARIABLES"))
    shown = shlex.split(cli("show", job)[1])
    assert sorted(shown[shown.index("-v") + 1].split(",")) == ["NAME=josé", "NF_MINE=1", "PBS_MINE=2"]


@pytest.mark.core
@pytest.mark.pbs_live
def test_a_job_that_is_submitted_from_a_rank_with_all_its_variables_has_none_of_the_first_jobs(site):
    site.write(
        "inner.sh", f"#!/bin/bash\ncd $PBS_O_WORKDIR; ({OF_OURS}; $NF_RUN echo ran) &> draft$KIND; mv draft$KIND $KIND"
    )
    # On OpenPBS v23.06.06, -V passes no variable on. So this names each, as -V would.
    program(site, "qsub_all", f'exec {pbs("qsub")} -v $(compgen -e | grep -v ^PBS_ | paste -sd,) "$@"')
    qsub = "$NF_RUN ./qsub_all -j oe -o /dev/null"
    body = (
        f"export NF_MINE=1; KIND=plain {qsub} inner.sh; KIND=ours {qsub} -l node_filter=model==bro inner.sh; sleep 300"
    )
    with made_up_host(site, xml(cores=2, gpus=(0, 0))):
        submit(site, WITH_GPUS, body)
        site.until(lambda: all((site.server.workdir / name).exists() for name in ("plain", "ours")), True)
    assert (site.server.workdir / "plain").read_text() == "NF_MINE\nran\n"
    assert (site.server.workdir / "ours").read_text() == (
        "NF_BIND NF_HOST_RANKS NF_MACHINEFILE NF_MINE NF_RANKFILE NF_RANKS NF_RUN NF_VARIABLES\nran\n"
    )


@pytest.mark.pbs_live
@pytest.mark.parametrize("cores, wanted", [("cores_per_gpu=1", "0 ran"), ("ncpus=1", "all ran")])
def test_the_shell_of_an_interactive_job_is_like_a_script(site, cores, wanted):
    seen = site.server.workdir / "seen"
    site.write("typed", f"echo ${{CUDA_VISIBLE_DEVICES-all}} $($NF_RUN echo ran < /dev/null) > {seen}; exit\n")
    qsub = f"qsub -I -l select=1:ngpus=1:{cores}:node_filter=model==rom"
    with made_up_host(site, xml(cores=2, gpus=(0, 0))):
        # qsub -I needs a terminal, which `script` gives it.
        site.run(f"until [ -s {seen} ]; do cat typed; sleep 1; done | timeout 60 script -qc '{qsub}' /dev/null")
    assert seen.read_text() == wanted + "\n"


@pytest.mark.core
@pytest.mark.parametrize("confinement", [False, True])
def test_the_script_of_a_job_with_a_gpu_key_sees_its_own_gpus(bare, confinement):
    """Confinement has a launch hook, through which PBS passes the variables once more."""
    bare.change("san1", ngpus=4)
    site = bare.install(environment={}, confinement={"enabled": confinement})
    body = "echo ${CUDA_VISIBLE_DEVICES-all}; PMI_RANK=0 $NF_BIND printenv CUDA_VISIBLE_DEVICES"
    with made_up_host(site, xml(cores=2, gpus=(0, 0, 0, 0))):
        keys = ("ngpus=1:cores_per_gpu=1", "ngpus=1:cores_per_gpu=1", "mpiprocs=2:gpus_per_rank=1")
        jobs = [told(site, f"-l select=1:host=san1:{key}", body) for key in keys]
        assert [printed().split() for _, printed in jobs] == [["0", "0"], ["1", "1"], ["2,3", "2"]]
        site.server.delete(jobs[-1][0], wait=True)
        without_key = "-l select=1:host=san1:ngpus=2:mpiprocs=2:mem_per_rank=1mb"
        assert output(site, without_key, body).split() == ["all", "2"]
        own_list = "-v CUDA_VISIBLE_DEVICES=3 -l select=1:host=san1:mpiprocs=2:gpus_per_rank=1"
        assert output(site, own_list, body).split() == ["3", "3"]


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


@cores_0_and_1
@pytest.mark.core
@pytest.mark.pbs_live
def test_a_job_that_resumes_moves_off_the_core_that_another_has_taken(site):
    one_core = "-l select=ranks=1:host=bro1"
    again = 'until [ -e go ]; do sleep 0.1; done; $NF_RUN sh -c "{}" > again'.format(AFFINITY)
    staying = f"(PMI_RANK=0 $NF_BIND sh -c 'echo $$ > pid; exec env -i sleep 300' & {again}) > /dev/null 2>&1 &"
    suspended, _ = told(site, one_core, staying)
    site.until((site.server.workdir / "pid").exists, True)
    ending, printed = told(site, one_core)
    printed()
    site.run(f"qsig -s suspend {suspended}", "root")
    assert told(site, one_core, f'$NF_RUN sh -c "{AFFINITY}"')[1]() == "0"
    site.server.delete(ending, wait=True)
    site.run(f"qsig -s resume {suspended}", "root")
    site.wait(suspended, job_state="R")
    assert os.sched_getaffinity(int((site.server.workdir / "pid").read_text())) == {1}
    site.write("go", "")
    site.until(lambda: site.server.shell("cat again").stdout, "1\n")


ON_BEGIN = "execjob_begin,execjob_preresume,execjob_resize"


def in_order(events):
    return ",".join(sorted(events.split(",")))


def test_each_policy_has_a_hook_only_while_it_is_on(bare):
    def installed(**config):
        hooks = bare.install(**{"environment": {}, **config}).server.status(HOOK)
        return {each["id"]: in_order(each["event"]) for each in hooks if each["id"] in MOM_HOOKS}

    # As an earlier release has left it.
    bare.server.create_import_hook("nodefilter_launch", {"event": "execjob_launch"}, "import pbs")
    assert installed() == {"nodefilter_begin": ON_BEGIN}
    assert installed(environment={"enabled": False}, report={"enabled": True}) == {
        "nodefilter_report": "execjob_epilogue"
    }
    assert installed(confinement={"enabled": True}) == {
        "nodefilter_begin": ON_BEGIN,
        "nodefilter_launch": "execjob_attach,execjob_launch",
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
@pytest.mark.core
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


@pytest.mark.core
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


IMPORTING = """
import sys
scope = {}
exec(open(sys.argv[1]).read().rpartition("import pbs\\n")[0], scope)
for path in sorted(scope["sources"]()):
    if path.endswith(".py") and "importer" not in path:
        module = path[:-3].replace("/__init__", "").replace("/", ".")
        scope["load"]("_nodefilter_x", module, scope["sources"], sys.argv[2])
        print(path)
"""


@pytest.mark.parametrize("version", ["3.6", "3.13"])
def test_every_module_of_the_hosts_is_imported_from_the_built_script(version, tmp_path):
    (tmp_path / "hook.py").write_text(mom_script(Config()))
    words = [python(version), "-I", "-S", "-OO", "-c", IMPORTING, str(tmp_path / "hook.py"), str(tmp_path)]
    imported = set(subprocess.check_output(words).decode().split())
    ours = {path.relative_to(ROOT).as_posix() for path in (ROOT / "pbs_hooks" / "mom").rglob("*.py")}
    assert ours - imported == {"pbs_hooks/mom/hook/script_top.py", "pbs_hooks/mom/light_typing.py"}


def test_the_script_for_execution_hosts_carries_no_parser():
    assert not re.search(r"(?m)^\s*(import|from) (lark|attr|sortedcontainers)\b", mom_script(Config()))


@pytest.mark.pbs_live
def test_the_job_is_told_its_alternative_and_its_several_values(site):
    options = "-l select=99:ncpus=28 -l select2=2:ncpus=28:nfilter=switch==pbs.distinct"
    assert output(site, options, "echo $NF_ALTERNATIVE $NF_SAME_SWITCH") == "2 sw1,sw2\n"
