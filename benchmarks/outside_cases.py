"""How `outside_hooks.py` tries each public hook: its events, the site that it expects, and its commands."""

import json
from typing import Dict, Sequence

import attr


@attr.frozen
class Case:
    """`path` starts with the repository's owner and name. `config` is a file beside it, or else the text itself.

    `qmgr` sets the server up. `files` go under PBS_HOME, and `fakes` are commands. In any text, {home} and {work}
    stand for those folders, and in a command {job} stands for the last job. The values of `varying` are not compared.
    """

    path: str
    event: str
    commands: Sequence[str] = ()
    qmgr: Sequence[str] = ()
    config: str = ""
    files: Dict[str, str] = attr.Factory(dict)
    fakes: Dict[str, str] = attr.Factory(dict)
    varying: Sequence[str] = ()


def queues(*names):
    return [f"create queue {name} queue_type=e,enabled=true,started=true" for name in names]


def resources(kind, flag, *names):
    return [f"create resource {name} type={kind}" + (f",flag={flag}" if flag else "") for name in names]


def held(*options):
    return [f"qsub -h {each} job.sh" for each in options]


def run(*options):
    return [f"qsub -j oe -o out {each} job.sh" for each in options]


OPENPBS = "openpbs/openpbs/src/unsupported/"
CESNET = "CESNET/pbs.hooks/hook_"
IMPERIAL = "ICHPC/pbs-hook/"
KULHANEK = "kulhanek/openpbs.hooks/hooks/hook_"
GPUS = resources("long", "hn", "ngpus")
SIZED = run("-l select=1:ncpus=1:mem=100mb -l walltime=60")
UPTIME = "echo ' 10:00:00 up 1 day, load average: {0}, {0}, {0}'"
LICENSES = "#!/bin/sh\necho 'Users of eclipse:  (Total of 2 licenses issued;  Total of 1 license in use)'\n"
NVIDIA = '[ -z "$1" ] && echo "CUDA Version: 12.4" || printf "0, A100, 8.0, 40960\\n1, A100, 8.0, 40960\\n"'
SHARES = [f"infrastructure_{name}" for name in ("mem", "scratch_local", "scratch_shared", "scratch_ssd")]

CASES = [
    # Not held: its scheduler_restart_cycle() would then reach an idle scheduler, and PBS would start no more cycles.
    Case(OPENPBS + "rapid_inter.py", "queuejob", [*held(""), "qsub -I"], ["create queue high queue_type=e,enabled=t"]),
    Case(OPENPBS + "ReliableJobStartup.py", "queuejob", held("", "-l select=3:ncpus=1+ncpus=2")),
    Case(OPENPBS + "ReliableJobStartup.py", "queuejob,execjob_launch", run("-l select=1:ncpus=1")),
    Case(OPENPBS + "load_balance.py", "exechost_periodic", fakes={"uptime": UPTIME.format("9.00")}),
    Case(OPENPBS + "load_balance.py", "exechost_periodic", fakes={"uptime": UPTIME.format("0.10")}),
    Case(
        OPENPBS + "mom_dyn_res.py",
        "exechost_periodic",
        qmgr=resources("size", "hn", "scratch", "home"),
        varying=["resources_available.scratch", "resources_available.home"],
    ),
    Case(OPENPBS + "NodeHealthCheck.py", "execjob_begin,execjob_prologue", run(""), config="NodeHealthCheck.json"),
    Case(OPENPBS + "run_pelog_shell.py", "execjob_prologue,execjob_epilogue", run(""), config="run_pelog_shell.ini"),
    Case(
        OPENPBS + "run_pelog_shell.py",
        "execjob_prologue",
        run(""),
        config="run_pelog_shell.ini",
        files={"mom_priv/prologue": "#!/bin/sh\necho prologue for $2\n"},
    ),
    Case(
        OPENPBS + "run_pelog_shell.py",
        "execjob_prologue",
        run(""),
        config="run_pelog_shell.ini",
        files={"mom_priv/prologue": "#!/bin/sh\nexit 1\n"},
    ),
    Case(
        CESNET + "job-enqueued.py",
        "queuejob,modifyjob",
        [
            *held("-l nodes=2", "-l ncpus=2", "-l select=1:ncpus=2:mpiprocs=4", "-l select=2:ncpus=4+mpiprocs=2"),
            "qalter -l select=1:ncpus=8:ompthreads=2 {job}",
            "qalter -l walltime=5 {job}",
        ],
    ),
    Case(
        CESNET + "node_owner.py",
        "queuejob,modifyjob",
        [*held("", "-l select=1:ncpus=1+2"), "qalter -l select=3 {job}", "qalter -l walltime=5 {job}"],
        resources("string", "h", "node_owner"),
        config=json.dumps({"users": ["pbsuser"]}),
    ),
    Case(
        CESNET + "gpu8.py",
        "queuejob,modifyjob",
        held("", "-q gpu8", "-q gpu8 -l select=1:ncpus=16:ngpus=2", "-q gpu8 -l ncpus=8,ngpus=2"),
        [*GPUS, *queues("gpu8")],
    ),
    Case(
        CESNET + "uv_ncpus.py",
        "queuejob,movejob",
        [*held("-q uv18 -l select=2:ncpus=18", "-q uv18 -l ncpus=7", ""), "qmove uv18 {job}"],
        queues("uv18"),
    ),
    Case(
        CESNET + "uvsize.py",
        "queuejob,movejob",
        [*held("-q uv -l select=2:ncpus=64:mem=1gb", "-q uv -l mem=2tb", "-q uv", ""), "qmove uv {job}"],
        [*resources("string", "", "uvsize"), *queues("uv")],
    ),
    Case(
        CESNET + "meta-pbs_large_mem.py",
        "queuejob,modifyjob",
        [
            *held("-q large_mem -l select=1:mem=1gb", "-l select=1:mem=600gb -l walltime=1:00:00", "-l select=1"),
            "qalter -l select=1:mem=600gb {job}",
        ],
        queues("large_mem"),
    ),
    Case(CESNET + "rapid.py", "queuejob", held("", "-I", "-q interactive"), queues("interactive", "default")),
    Case(CESNET + "env.py", "execjob_begin", SIZED),
    Case(
        CESNET + "fairshare.py",
        "execjob_begin",
        SIZED,
        [*resources("size", "", "fairshare_mem"), *resources("float", "h", "spec", "fairshare_spec")],
    ),
    Case(
        CESNET + "fairshare.py",
        "periodic",
        qmgr=[
            *GPUS,
            *resources("size", "h", "scratch_local", "scratch_shared", "scratch_ssd"),
            *resources("size", "", *SHARES),
            *resources("long", "", "infrastructure_ncpus", "infrastructure_ngpus"),
        ],
        varying=["resources_default.infrastructure_mem"],
    ),
    Case(
        IMPERIAL + "submission-hook/cx1/v0/submit.py",
        "queuejob",
        held(
            "", "-l walltime=60", *(f"-l walltime=60 -l select={each}" for each in ("2:ncpus=1", "1:ngpus=1", "1:x=1"))
        ),
        [*GPUS, *queues("gpgpu", "interactive")],
    ),
    Case(
        IMPERIAL + "submission-hook/cx2/submit.py",
        "queuejob",
        held(
            *(f"-l walltime=1:00:00 -l select={each}" for each in ("2:ncpus=24", "4:ncpus=16:mpiprocs=4", "1:ncpus=3"))
        ),
        queues("short", "general"),
    ),
    Case(
        IMPERIAL + "submission-hook/cx2/v1/noalter-hook.py",
        "modifyjob,movejob",
        [*held(""), "qalter -N new {job}", "qmove other {job}"],
        queues("other"),
    ),
    Case(IMPERIAL + "permitted_groups/group_acl.py", "queuejob", held("")),
    Case(IMPERIAL + "job_summary/hook.py", "execjob_epilogue", SIZED, varying=["output.Used"]),
    Case(
        KULHANEK + "normalize_job_mpiomp.py",
        "queuejob",
        held("", "-l select=2:ncpus=4", "-l select=1:ncpus=2:mpiprocs=4", "-l nodes=1"),
        resources("string", "", "user_select"),
    ),
    Case(
        KULHANEK + "normalize_job_gpucap.py",
        "queuejob,modifyjob",
        [*held("-l select=1:gpu_cap=compute_80", "-l select=1"), "qalter -l select=1:gpu_cap=compute_90 {job}"],
        [*resources("string", "", "user_select"), *resources("string_array", "h", "gpu_cap")],
        config="hook_discovery_gpus.json",
    ),
    Case(KULHANEK + "job_env.py", "execjob_begin", SIZED),
    Case(KULHANEK + "discovery_node.py", "exechost_startup", config="hook_discovery_node.json"),
    Case(KULHANEK + "discovery_cpus.py", "exechost_startup", config="hook_discovery_cpus.json"),
    Case(
        KULHANEK + "discovery_gpus.py",
        "exechost_startup",
        qmgr=GPUS,
        config=json.dumps(
            {"vendors": {"nvidia": {"commands": {"nvidia_smi": "{work}/smi"}, "architectures": {"sm_80": "a"}}}}
        ),
        fakes={"{work}/smi": NVIDIA},
    ),
    Case(
        KULHANEK + "discovery_containers.py",
        "exechost_periodic",
        qmgr=resources("string_array", "h", "containers"),
        config=json.dumps({"runtimes": {"apptainer": {"enabled": True, "commands": ["{work}/apptainer"]}}}),
        fakes={"{work}/apptainer": "true"},
    ),
    Case(
        "shohirose/eclipse-python-scripts/pbspro/slb_scheduling_hook.py",
        "runjob",
        run(*(f"-v SLBSLS_LICENSE_FILE=none -l eclipse_alternatives=eclipse={count}" for count in (1, 2))),
        resources("string", "", "eclipse_alternatives", "eclipse_mr_key"),
        config=json.dumps(
            {"issued_licenses": ["eclipse"], "lmutil": "{home}/lmutil", "stamp": "{work}/stamp", "interval_time": 0}
        ),
        files={"lmutil": LICENSES},
    ),
]
