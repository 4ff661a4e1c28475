"""$NF_RUN in a job on three MoMs, with no MPI, and with a few lines in a launcher's place."""

import os
import re
import subprocess
import sys

import pytest

from pbs_hooks.mom.run.mpi.detection import launcher_path
from tests.conftest import ROOT
from tests.pbs_hooks.mom.jobs import (
    AFFINITY,
    changed,
    cores_0_and_1,
    made_up_host,
    options_of,
    output,
    outputs,
    program,
    select,
    submit,
)
from tests.pbs_hooks.mom.launchers import find, is_noise
from tests.topologies import xml

pytestmark = cores_0_and_1

RECIPES = dict(
    zip(
        ("first", "coupled", "ensemble", "sweep", "torch", "all_gpus"),
        re.findall(r"(?ms)^```sh\n(#!.*?)^```", (ROOT / "docs" / "mpi.md").read_text()),
    )
)
KILLED = re.search(r"```text\n(.*)", (ROOT / "docs" / "mpi.md").read_text()).group(1)
# Its chunks come back to the first host.
RETURNING = (
    "-l select=1:vnode=san1:ncpus=1:ompthreads=3:mem_per_rank=300mb:part=head"
    "+1:vnode=san2:mpiprocs=2:mem_per_rank=200mb:part=Sea+1:vnode=san1:part=air+1:vnode=san3:part=air"
)
TWO_ON_EACH = select("mpiprocs=2", "mpiprocs=2", "mpiprocs=2")
PLACE = f"echo $NF_RANK/$NF_SIZE $(hostname)/$NF_LOCAL_RANK $({AFFINITY}) $OMP_NUM_THREADS $NF_PART $NF_MEM_MB"
RUN = "$NF_RUN --mpi none"
# Waits until a test's expression holds.
UNTIL = 'until_() { for _ in $(seq 400); do eval "$1" && return; sleep 0.05; done; echo gave up on: $1; }\n'


@pytest.fixture
def site(lasting_site):
    program(lasting_site, "place", PLACE)
    return lasting_site


def named(site, lines):
    """With n0, n1 and n2 for the hosts. The node file may name a host by its PBS_LEAF_NAME."""
    for number, host in reversed(list(enumerate(site.server.hostnames))):
        lines = [re.sub(rf"\b{host}(-leaf)?\b", f"n{number}", line) for line in lines]
    return lines


def ran(site, options, **bodies):
    printed = outputs(site, options, **{name: UNTIL + body for name, body in bodies.items()})
    return {name: named(site, [line for line in lines if not is_noise(line)]) for name, lines in printed.items()}


@pytest.mark.core
def test_each_rank_starts_in_its_place(site):
    assert ran(
        site,
        RETURNING,
        all=f"{RUN} place | sort",
        part=f"{RUN} --part sea ./place | sort",
        programs=f"{RUN} --part air ./place : --part head sh -c 'echo $NF_RANK $NF_PART $NF_FIRST_HOST' | sort",
        step=f"{RUN} -n 3 ./place | sort",
        per_host="$NF_RUN --per-host ./place | sort",
        hosts_of_part="$NF_RUN --per-host --part air ./place | sort",
        threads=f"OMP_NUM_THREADS=7 {RUN} printenv OMP_NUM_THREADS | uniq",
        wrapper_too=f"{RUN} --part sea $NF_BIND ./place | sort",
        dry_run=f"{RUN} --dry-run --part air ./place : -n 1 ./place",
    ) == {
        "all": [
            "0/5 n0/0 0 3 head 300",
            "1/5 n1/0 0 1 Sea 200",
            "2/5 n1/1 1 1 Sea 200",
            "3/5 n0/1 1 1 air",
            "4/5 n2/0 0 1 air",
        ],
        "part": ["0/2 n1/0 0 1 Sea 200", "1/2 n1/1 1 1 Sea 200"],
        "programs": ["0/3 n0/0 1 1 air", "1/3 n2/0 0 1 air", "2 head n0"],
        "step": ["0/3 n0/0 0 3 head 300", "1/3 n0/1 1 1 air", "2/3 n2/0 0 1 air"],
        "per_host": ["0/3 n0/0 0-1 4 300", "1/3 n1/0 0-1 2 400", "2/3 n2/0 0 1"],
        "hosts_of_part": ["0/2 n0/0 1 1 air", "1/2 n2/0 0 1 air"],
        "threads": ["7"],
        "wrapper_too": ["0/2 n1/0 0 1 Sea 200", "1/2 n1/1 1 1 Sea 200"],
        "dry_run": ["rank 0 on n0", "rank 1 on n2", "rank 2 on n0", "launcher: none"],
    }


@pytest.mark.core
@pytest.mark.parametrize("part", ["head", "sea"])
def test_a_rank_has_the_callers_surroundings_on_any_host(site, part):
    run = f"$NF_RUN --part {part} -n 1"
    assert ran(
        site,
        RETURNING,
        arguments=f"{run} printf '[%s]' '' 'a  *' '$(touch x)' \"it's\" $'\\xff\\n' --label | cat -A",
        variables=f"greet() {{ echo hello $1; }}; export -f greet; A=$'a\\\\,b\\n$c' {run} bash -c 'greet \"$A\"'",
        odd_name=f"env a.b=1 {run} printenv a.b",
        folder=f"mkdir 'a b'; cd 'a b'; umask 027; ulimit -Ss 4096\n"
        f"{run} bash -c 'basename \"$PWD\"; umask; ulimit -s'",
        own_tmpdir=f"{run} sh -c 'ls $TMPDIR/.nodefilter/bind | wc -l'; TMPDIR=/mine {run} printenv TMPDIR",
        input=f"seq 100000 | {run} cksum; seq 100000 | cksum; {run} cat <&-",
        streams=f"{run} sh -c 'echo out; echo err >&2' 2> errors > /dev/null; cat errors",
        order=f"{run} sh -c 'echo 1; echo 2 >&2; echo 3'",
        much=f"{run} head -c 20000000 /dev/zero | wc -c",
        unread=f"{run} yes 2> /dev/null | head -n 1; echo ${{PIPESTATUS[0]}}",
        full=f"{run} echo lost > /dev/full; echo $?",
        secret=f"SECRET=sesame {run} sh -c 'grep -l ses[a]me /proc/[0-9]*/cmdline 2>&- | wc -l'",
    ) == {
        "arguments": ["[][a  *][$(touch x)][it's][M-^?$", "][--label]"],
        "variables": ["hello a\\,b $c"],
        "odd_name": ["1"],
        "folder": ["a b", "0027", "4096"],
        "own_tmpdir": ["1", "/mine"],
        "input": ["2052179976 588895"] * 2,
        "streams": ["err"],
        "order": ["1", "2", "3"],
        "much": ["20000000"],
        "unread": ["y", "141"],
        "full": ["nodefilter: cannot write the ranks' output: No space left on device.", "1"],
        "secret": ["0"],
    }


def test_a_program_with_an_equals_sign_in_its_path_starts_when_the_shells_options_are_exported(site):
    program(site, "T=300", "echo ran $1")
    assert ran(site, RETURNING, odd="export SHELLOPTS; $NF_RUN -n 1 ./T=300 a=b | head -n 2") == {"odd": ["ran a=b"]}


def test_the_output_of_ranks_does_not_mix_and_only_rank_0_has_input(site):
    program(site, "stutter", 'for n in 1 2 3; do printf "$NF_RANK"; sleep 0.02; done; echo; printf "end"')
    printed = ran(
        site,
        select("ncpus=1", "ncpus=1"),
        lines=f"{RUN} --label ./stutter | sort",
        input=f"echo typed | {RUN} --label sh -c 'echo $(cat)' | sort",
    )
    assert printed == {"lines": ["0: 000", "0: end", "1: 111", "1: end"], "input": ["0: typed", "1: "]}


@pytest.mark.core
def test_the_first_rank_to_fail_gives_the_status_and_signals_reach_every_rank(site):
    program(
        site, "failing", f"{UNTIL}case $NF_RANK in 4) echo why; exit 7;; 1) until_ 'grep -q rank told'; exit 3;; esac"
    )
    program(site, "trapping", "trap 'echo $NF_RANK caught; exit' USR1; touch up.$NF_RANK; while :; do sleep 0.05; done")
    assert ran(
        site,
        RETURNING,
        status=f"{RUN} ./failing &> told; echo $?; cat told",
        signal=f"{RUN} sh -c '[ $NF_RANK = 2 ] && kill -SEGV $$; true'; echo $?",
        caught=f"{RUN} ./trapping > caught 2>&- & until_ '[ $(ls up.* 2>&- | wc -l) = 5 ]'\n"
        "kill -USR1 $!; wait $!; sort caught",
        ended=f"{RUN} --part sea -n 1 sh -c 'touch up; exec sleep 99' & until_ '[ -e up ]'; kill $!; wait $!; echo $?",
    ) == {
        "status": ["7", "why", "nodefilter: rank 4 on n2 exited with status 7."],
        "signal": [KILLED.replace("3 on has007", "2 on n1"), "139"],
        "caught": [f"{rank} caught" for rank in range(5)],
        "ended": ["nodefilter: rank 0 on n1 was killed by SIGTERM (15).", "143"],
    }


@pytest.mark.core
def test_steps_share_the_slots_in_the_order_of_asking(site):
    program(site, "member", f'{UNTIL}echo $(hostname):$({AFFINITY}) >> on.$1; until_ "[ -e go.$1 ]"')
    script = f"""
        for name in a b c; do {RUN} -n 2 ./member $name & until_ "[ \\$(cat on.$name 2>&- | wc -l) = 2 ]"; done
        for name in a b c; do sort on.$name | xargs; done
        before=$(stat -c %s ${{NF_RUN%/*}}/steps/queue)
        {RUN} -n 5 ./member large &
        until_ '[ $(stat -c %s ${{NF_RUN%/*}}/steps/queue) = $((before + 1)) ]'; sleep 0.1
        {RUN} -n 1 ./member small &
        touch go.a go.b; sleep 0.5
        echo early: $(ls on.large on.small 2>&-)
        touch go.c; until_ '[ $(cat on.large on.small 2>&- | wc -l) = 6 ]'
        sort -u on.large on.small | wc -l
        touch go.large go.small; wait
    """
    assert ran(site, TWO_ON_EACH, steps=script) == {"steps": ["n0:0 n0:1", "n1:0 n1:1", "n2:0 n2:1", "early:", "6"]}


ALIVE = "alive() { for pid in $(cat pids); do grep -s State: /proc/$pid/status | grep -v Z; done; }\n"
# It leaves a child in a session of its own.
CLINGING = "trap '' TERM; setsid sleep 99 & echo $! $$ >> pids; wait"


@pytest.mark.core
def test_a_step_that_is_killed_leaves_no_process_and_frees_its_slots(site):
    program(site, "clinging", CLINGING)
    body = f"""{ALIVE}rm -f pids; set -m
        {RUN} ./clinging & until_ '[ $(cat pids 2>&- | wc -l) = 6 ]'
        disown; kill -9 %s$!
        {RUN} true; echo $? $(alive)
    """
    left_behind = (
        f"{ALIVE}rm pids; {RUN} sh -c 'sleep 99 > /dev/null 2>&1 & echo $! >> pids'; until_ '! alive | grep -q .'"
    )
    assert ran(site, TWO_ON_EACH, alone=body % "", group=body % "-", left_behind=left_behind) == {
        "alone": ["0"],
        "group": ["0"],
        "left_behind": [],
    }


def test_a_daemon_that_a_rank_has_started_ends_with_the_step(site):
    program(site, "daemon", "echo $$ >> pids; touch up.$NF_RANK; exec sleep 20")
    program(site, "starter", f"{UNTIL}setsid ./daemon &> /dev/null < /dev/null & until_ '[ -e up.$NF_RANK ]'")
    body = f"{ALIVE}rm -f pids up.*; {RUN} ./starter; sleep 0.3; echo $(wc -l < pids) $(alive)"
    assert ran(site, select("ncpus=1", "ncpus=1"), daemons=body) == {"daemons": ["2"]}


def test_a_rank_is_held_to_its_memory_only_if_that_is_asked_for(site):
    program(site, "take", "dd if=/dev/zero of=/dev/null bs=${1}M count=1 2> /dev/null && echo took $1")
    assert ran(
        site,
        RETURNING,
        within="$NF_RUN --limit-mem --part sea -n 1 ./take 150",
        beyond="$NF_RUN --limit-mem --part sea -n 1 ./take 250",
        unlimited="$NF_RUN --part sea -n 1 ./take 250",
    ) == {
        "within": ["took 150"],
        "beyond": ["nodefilter: rank 0 on n1 exited with status 1."],
        "unlimited": ["took 250"],
    }


def test_bad_input_gets_a_clear_error_and_starts_nothing(site):
    program(site, "mpiexec", "echo Platform MPI 9")
    site.write("text", "")
    faults = {
        f"{RUN} -n 6 touch started": "the job has 5 slots, which is too few for 6 ranks.",
        f"{RUN} --part sea -n 3 touch started": "the part sea has 2 slots, which is too few for 3 ranks.",
        f"{RUN} --part ice touch started": "the job has no part 'ice'. Its parts are head, Sea, air.",
        f"{RUN} --part sea touch started : -n 4 true": "these programs together need more slots than the job, "
        "or one of its parts, has.",
        f"{RUN} --part head touch started : --part sea ./none": "the program './none' is not there on n1.",
        f"{RUN} --part head ./text": "the program './text' is not executable on n0.",
        f"{RUN} --limit-mem --part sea touch started : --part air -n 1 true": "--limit-mem needs mem or "
        "mem_per_rank in the select, and a chunk on n0 has none.",
        "$NF_RUN --mpi ./none touch started": "--mpi takes 'none' or an mpiexec, and './none' is no program.",
        f"env -u PBS_JOBID {RUN} touch started": "this $NF_RUN belongs to the job JOB, and works only within that.",
        "$NF_RUN -n 1 sh -c '$NF_RUN -n 1 touch started; true'; false": "a rank of $NF_RUN cannot start another step. "
        "Call $NF_RUN from the job's script.",
    }
    bodies = {f"case{n}": f"({line}) 2>&1 | sed s/$PBS_JOBID/JOB/" for n, line in enumerate(faults)}
    printed = ran(
        site,
        RETURNING,
        **bodies,
        statuses=f"{RUN} -n 9 true 2>&-; echo $?; {RUN} none 2>&-; echo $?",
        unknown="PATH=$PWD:$PATH $NF_RUN --part sea touch 'star ted' : --part air true 2>&1 | sed s,$PWD/,,",
        no_job="$(readlink $NF_RUN) true",
    )
    assert [printed[name] for name in bodies] == [[f"nodefilter: {message}"] for message in faults.values()]
    assert printed["statuses"] == ["2", "127"]
    assert printed["unknown"] == [
        "nodefilter: mpiexec is no launcher that we know. If the program needs no MPI, give --mpi none. "
        "Otherwise start it with:",
        "mpiexec -n $NF_RANKS_SEA $NF_BIND --part sea touch 'star ted' : -n $NF_RANKS_AIR $NF_BIND --part air true",
    ]
    assert printed["no_job"] == ["nodefilter: $NF_RUN works only in a running job that has a filter or a layout key."]
    assert not list(site.server.workdir.glob("star*"))


# As Hydra does, it gives each rank a session and a socket, and starts those of another host through its remote shell.
LIKE_HYDRA = """#!{python}
import os, socket, subprocess, sys
if sys.argv[1] == "--version":
    sys.exit(print("HYDRA build details:"))
if sys.argv[1] == "--proxy":
    ours, theirs = socket.socketpair()
    ours.sendall(b"greeting " + sys.argv[2].encode() + b"\\n")
    variables = dict(os.environ, PMI_RANK=sys.argv[2], PMI_FD=str(theirs.fileno()))
    stub = os.path.dirname(os.environ["NF_RUN"]) + "/stub"
    sys.exit(subprocess.call([stub], env=variables, pass_fds=[theirs.fileno()], start_new_session=True))
options = dict(zip(sys.argv[1::2], sys.argv[2::2]))
runs = [line.split(":") for line in open(options["-f"])]
hosts = [host for host, count in runs for _ in range(int(count))]
rsh = options["-launcher-exec"]
proxies = [subprocess.Popen([rsh, host, sys.argv[0], "--proxy", str(n)]) for n, host in enumerate(hosts)]
sys.exit(max(each.wait() for each in proxies))
"""


def test_under_a_launcher_a_rank_has_its_socket_and_stays_in_a_session_of_pbss(site):
    site.write("mpiexec", LIKE_HYDRA.format(python="/usr/bin/python3" if site.is_live else sys.executable)).chmod(0o755)
    leads_a_session = "$(cut -d' ' -f6 /proc/$$/stat | grep -cx $$)"
    program(site, "rank", f"read -u $PMI_FD said; echo $said $(hostname) $NF_PART {leads_a_session}")
    assert ran(
        site,
        RETURNING,
        world="PATH=$PWD:$PATH $NF_RUN --part air ./rank : --part sea ./rank | sort",
        failing="$NF_RUN --mpi ./mpiexec sh -c 'exit $((NF_RANK == 2 ? 9 : 0))'; echo $?",
    ) == {
        "world": ["greeting 0 n0 air 0", "greeting 1 n2 air 0", "greeting 2 n1 Sea 0", "greeting 3 n1 Sea 0"],
        "failing": ["nodefilter: rank 2 on n1 exited with status 9.", "9"],
    }


@pytest.mark.skipif(os.path.realpath("/bin") != "/usr/bin", reason="needs /bin to be a link")
def test_a_launcher_is_never_called_as_if_the_root_were_its_prefix():
    assert [launcher_path(path) for path in (b"/bin/mpiexec", b"/bin/./mpirun", b"/opt/mpi/bin/mpiexec")] == [
        b"/usr/bin/mpiexec",
        b"/usr/bin/mpirun",
        b"/opt/mpi/bin/mpiexec",
    ]


def test_a_rank_that_starts_after_the_reader_has_gone_gets_sigpipe_too(site):
    late = LIKE_HYDRA.replace("    ours, theirs =", "    import time; time.sleep(int(sys.argv[2]))\n    ours, theirs =")
    site.write("mpiexec", late.format(python="/usr/bin/python3" if site.is_live else sys.executable)).chmod(0o755)
    endless = "sh -c 'while echo y; do sleep 0.05; done'"
    body = f"timeout 20 $NF_RUN --mpi ./mpiexec --part sea {endless} 2> /dev/null | head -n 1; echo ${{PIPESTATUS[0]}}"
    assert ran(site, RETURNING, late=body) == {"late": ["y", "141"]}


@pytest.mark.core
def test_the_recipes_for_gpus(site):
    """On a host whose GPUs are numbered against its cores."""
    held = "mkdir gpu$CUDA_VISIBLE_DEVICES && sleep 0.1 && rmdir gpu$CUDA_VISIBLE_DEVICES"
    program(site, "train", f'[ "$1" ] && {held}; echo $2 core $({AFFINITY}) sees $CUDA_VISIBLE_DEVICES has $NF_GPUS')
    with changed(site, ["san1"], ngpus=2), made_up_host(site, xml(sockets=2, cores=1, gpus=(1, 0))):
        sweep, all_gpus = (
            output(site, f"{options_of(script)} -l node_filter=host==san1", script).splitlines()
            for script in (RECIPES["sweep"], RECIPES["all_gpus"].replace("$NF_RUN", RUN))
        )
    assert sorted(line.split()[0] for line in sweep) == list("123456")
    assert {line[2:] for line in sweep} == {"core 0 sees 1 has 0", "core 1 sees 0 has 0"}
    assert sorted(all_gpus) == ["core 0 sees 0,1 has 1", "core 1 sees 0,1 has 0"]


# As PBS's cgroups hook does, it notes the job's GPUs in aux/. The test's script sets the variable in its place.
LIKE_CGROUPS = """
import pbs
event = pbs.event()
if event.type == pbs.EXECJOB_BEGIN:
    home = pbs.pbs_conf.get("PBS_MOM_HOME") or pbs.pbs_conf["PBS_HOME"]
    with open(home + "/aux/" + event.job.id + ".env", "w") as file:
        file.write("CUDA_VISIBLE_DEVICES=MIG-b,MIG-a\\n")
"""


def test_the_gpus_of_the_cgroups_hook_are_dealt_out_in_whatever_order_it_lists_them(site):
    site.server.create_import_hook("cgroups", {"event": "execjob_begin", "order": 100}, LIKE_CGROUPS)
    with changed(site, ["san1"], ngpus=2):
        printed = ran(
            site,
            select("ncpus=2:mpiprocs=2:ngpus=2"),
            hooks=f"CUDA_VISIBLE_DEVICES=MIG-b,MIG-a {RUN} printenv CUDA_VISIBLE_DEVICES | sort",
            users=f"CUDA_VISIBLE_DEVICES=MIG-b {RUN} printenv CUDA_VISIBLE_DEVICES",
        )
    site.qmgr("delete hook cgroups")
    assert printed == {"hooks": ["MIG-a", "MIG-b"], "users": ["MIG-b", "MIG-b"]}


def test_a_stranger_at_a_steps_port_hears_nothing(site):
    """The step waits for a host whose task is slow to start."""
    slow = "import pbs, time\nif '--supervise' in str(pbs.event().argv): time.sleep(1)"
    site.server.create_import_hook("slow", {"event": "execjob_launch"}, slow)
    site.write(
        "stranger.py",
        "import os, socket, sys\n"
        "address, port = sys.argv[1:3]\n"
        "connection = socket.create_connection((address, int(port)))\n"
        "connection.sendall(bytes(4) + os.urandom(32))\n"
        "print(connection.recv(100))\n",
    )
    python = "/usr/bin/python3" if site.is_live else sys.executable
    script = f"""$NF_RUN --part sea -n 1 echo ran > result &
        found() {{ children=$(cat /proc/$!/task/$!/children); [ "$children" ] && cat /proc/${{children%% *}}/cmdline; }}
        until_ "found | grep -qa supervise"
        {python} stranger.py $(found | tr '\\0' '\\n' | tail -n 5); wait; cat result
    """
    printed = ran(site, RETURNING, stranger=script)
    site.qmgr("delete hook slow")
    assert printed == {"stranger": ["b''", "ran"]}


@pytest.mark.pbs_live
def test_more_steps_at_once_than_pbs_has_room_for_the_output_of(site):
    program(site, "waiting", "echo up; exec flock -s gate true")
    script = """exec 9> gate; flock 9
        for n in $(seq 600); do $NF_RUN --part many -n 1 ./waiting >> lines 9>&- & done
        for n in $(seq 200); do [ $(wc -l < lines) = 600 ] && break; sleep 0.25; done
        wc -l < lines; flock -u 9; wait
    """
    with changed(site, ["san2"], ncpus=600):
        assert output(site, "-l select=1:vnode=san1+1:vnode=san2:mpiprocs=600:part=many", script) == "600\n"


def states(site):
    pids = (site.server.workdir / "pids").read_text().split()
    listed = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], stdout=subprocess.PIPE).stdout.decode()
    return [line[0] for line in listed.split()]


BURNING = """#!/usr/bin/python3
import os, time
held = b"x" * (100 << 20)
while time.process_time() < 2:
    pass
print(os.getpid(), file=open("pids", "a"))
while not os.path.exists("go"):
    time.sleep(0.1)
"""


@pytest.mark.core
@pytest.mark.pbs_live
@pytest.mark.parametrize("name", ["none", "Open MPI 5", "MPICH 4"])
def test_pbs_counts_each_rank_once_suspends_it_and_ends_it(site, name):
    """The test's hosts must share their process ids."""
    run = f"$NF_RUN --mpi {name if name == 'none' else find(name)}"
    site.write("burning", BURNING).chmod(0o755)
    site.qmgr("set server job_history_enable = True")
    pids = site.server.workdir / "pids"
    job, _ = submit(
        site, select("ncpus=1", "ncpus=1", "ncpus=1"), f"{run} ./burning; {run} sh -c 'echo $$ >> pids; sleep 99'"
    )
    site.until(lambda: pids.exists() and len(states(site)), 3)
    site.run(f"qsig -s suspend {job}", "root")
    site.until(lambda: states(site), ["T"] * 3)
    site.run(f"qsig -s resume {job}", "root")
    site.until(lambda: "T" in states(site), False)
    # The MoMs sample memory only now and then.
    site.until(lambda: int(site.job(job)["resources_used.mem"][:-2]) > 3 * (100 << 10), True)
    site.write("go", "")
    site.until(lambda: len(pids.read_text().split()), 6)
    site.run(f"qdel {job}")
    used = site.wait(job, job_state="F")
    assert states(site) == []
    assert 5 <= int(used["resources_used.cput"].rpartition(":")[2]) <= 8
    assert int(used["resources_used.mem"][:-2]) < 5 * (100 << 10)
