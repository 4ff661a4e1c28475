"""`nodefilter try`."""

import subprocess
import sys
import textwrap

import pytest

from nodefilter.errors import Error
from pbs_hooks.cli.parsers import build_parser

CAP = """
r = e.job.Resource_List
if r["walltime"] is None:
    e.reject("give a walltime")
pbs.logmsg(pbs.EVENT_DEBUG3, "capping %s" % r["walltime"])
r["walltime"] = min(r["walltime"], pbs.duration("01:00:00"))
"""
SERVER = """
create resource model
set resource model type = string
set resource model flag = h
create queue long
set queue long queue_type = Execution
set queue long resources_max.walltime = 100:00:00
set queue long backfill_depth = 5
set queue long enabled = True
set queue long started = True
set server default_queue = long
"""
NODES = """
n1
     state = free
     resources_available.ncpus = 8
     resources_available.model = bro
     resources_available.ngpus = 2

n2
     state = down
     resources_available.ncpus = 8
     resources_available.model = san
"""


@pytest.fixture
def attempt(tmp_path, monkeypatch, capsys):
    """Tries a hook, and gives the exit status and the output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.txt").write_text(SERVER)
    (tmp_path / "nodes.txt").write_text(NODES)
    parser = build_parser()

    def run(code, event, *arguments):
        (tmp_path / "hook.py").write_text("import pbs\ne = pbs.event()\n" + textwrap.dedent(code))
        options = parser.parse_args(["try", "hook.py", "--event", event, "--user", "alice", *arguments])
        status = options.run(options)
        output, warnings = capsys.readouterr()
        return status, warnings + output

    return run


def rows(output):
    return [line.split() for line in output.splitlines()]


def test_it_shows_the_verdict_the_job_and_the_log(attempt):
    expected = """\
    Accepted.

      job                     before    after
      Checkpoint              u         u
      Hold_Types              n         n
      Job_Name                STDIN     STDIN
      Join_Path               n         n
      Keep_Files              n         n
      Mail_Points             a         a
      Priority                0         0
      Rerunable               True      True
    * Resource_List.walltime  48:00:00  01:00:00

    The server then has:
      Resource_List.ncpus = 1
      Resource_List.nodect = 1
      Resource_List.place = pack
      Resource_List.select = 1:ncpus=1
      Resource_List.walltime = 01:00:00
      job_state = Q
      queue = workq
      schedselect = 1:ncpus=1

    The hook's log:
      capping 48:00:00
    """
    assert attempt(CAP, "queuejob", "--", "-l", "walltime=48:00:00") == (0, textwrap.dedent(expected))


def test_a_rejection_is_exit_status_1(attempt):
    status, output = attempt(CAP, "queuejob")
    assert (status, output.splitlines()[0]) == (1, "Rejected: give a walltime")


def test_an_exception_is_shown_with_its_line(attempt):
    status, output = attempt("{}['key']", "queuejob")
    assert (status, output.splitlines()[1]) == (1, "The hook failed in line 3: KeyError: 'key'")


def test_the_server_may_refuse_what_the_hook_accepts(attempt):
    status, output = attempt("e.job.Resource_List['select'] = pbs.select('1:bogus=1')", "queuejob")
    assert (status, output.splitlines()[:2]) == (
        1,
        ["Accepted.", "But PBS then refuses: qsub: Unknown resource: bogus"],
    )


def test_a_source_gives_the_sites_queues_and_vnodes(attempt):
    code = """
    s = pbs.server()
    has = [(v.name, v.state, v.resources_available["model"], v.resources_available["ngpus"]) for v in s.vnodes()][1:]
    e.reject("%s %s" % (s.queue(s.default_queue.name).resources_max["walltime"], has))
    """
    _, output = attempt(code, "queuejob", "--nodes", "nodes.txt", "--resources", "server.txt")
    assert output.splitlines()[:2] == [
        "nodefilter: warning: left out queue long backfill_depth: not modelled",
        "Rejected: 100:00:00 [('n1', 0, 'bro', 2), ('n2', 1, 'san', None)]",
    ]


def test_a_hook_does_not_find_a_setting_unset_that_was_left_out(attempt):
    with pytest.raises(Error, match="the stand-in does not model queue.backfill_depth. Try this on a test server."):
        attempt("pbs.server().queue('long').backfill_depth", "queuejob", "--resources", "server.txt")


def test_a_job_is_placed_on_the_example_cluster(attempt):
    _, output = attempt("e.reject(str(e.job.exec_vnode))", "runjob", "--example", "--", "-l", "select=1:model=bro")
    assert output.startswith("Rejected: (bro001:ncpus=1)")


def test_a_script_is_read_and_never_run(attempt, tmp_path):
    (tmp_path / "job.sh").write_text(f"#PBS -N named\ntouch {tmp_path}/ran\n")
    status, output = attempt("e.job.resources_used['cput'] = 7", "execjob_epilogue", "--", "job.sh")
    assert status == 0 and ["Job_Name", "named", "named"] in rows(output)
    assert ["*", "resources_used.cput", "00:00:00", "7"] in rows(output)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hook.py", "job.sh", "nodes.txt", "server.txt"]


@pytest.mark.parametrize(
    "event, code, arguments, row",
    [
        ("modifyjob", "e.job.project = 'p'", ["--alter=-l walltime=5"], "* project - p"),
        ("movejob", "pass", ["--move", "long", "--resources", "server.txt", "--", "-q", "workq"], "queue long long"),
        ("execjob_begin", "e.job.Variable_List['A'] = 1", [], "* Variable_List.A - 1"),
        ("execjob_launch", "e.env['A'] = 'b'", [], "* A - b"),
        ("execjob_preterm", "pass", [], "job_state R R"),
        ("jobobit", "pass", [], "Exit_status 0 0"),
        ("exechost_startup", "e.vnode_list[pbs.get_local_nodename()].comment = 'up'", [], "* comment - up"),
        (
            "periodic",
            "import time; time.sleep(20); e.vnode_list['n1'].comment = 'c'",
            ["--nodes", "nodes.txt"],
            "* comment - c",
        ),
        ("resvsub", "e.resv.Reserve_Name = 'r'", ["--", "-R", "209901010000", "-D", "60"], "* Reserve_Name - r"),
        ("resv_begin", "pass", ["--", "-R", "209901010000", "-D", "60"], "reserve_state RESV_RUNNING RESV_RUNNING"),
    ],
)
def test_other_events(attempt, event, code, arguments, row):
    status, output = attempt(code, event, *arguments)
    assert status == 0 and row.split() in rows(output)


def test_a_periodic_hook_on_the_mom_has_its_config_in_its_first_run(attempt):
    code = "e.reject(open(pbs.hook_config_filename).read().split()[0])"
    assert attempt(code, "exechost_periodic", "--hook-config", "nodes.txt")[1].startswith("Rejected: n1\n")


@pytest.mark.parametrize(
    "code, arguments, message",
    [
        ("pass", ["modifyjob"], "--event modifyjob needs --alter."),
        ("pass", ["queuejob", "--move", "x"], "--event queuejob takes no --move."),
        ("pass", ["runjob", "--", "-q", "none"], "it did not come to runjob: qsub: Unknown queue"),
        (
            "pass",
            ["runjob", "--", "-l", "ncpus=9999"],
            "it did not come to runjob: Not Running: Insufficient amount of resource",
        ),
        ("pass", ["queuejob", "--hook-config", "none"], "cannot read none: No such file or directory."),
        ("print 'x'", ["queuejob"], "hook.py is not valid Python, in line 3."),
    ],
)
def test_bad_input(attempt, code, arguments, message):
    with pytest.raises(Error) as caught:
        attempt(code, *arguments)
    assert str(caught.value) == message


def test_it_needs_no_pytest():
    code = "import sys, pbs_hooks.cli.trying, pbs_hooks.testkit.trial; print('pytest' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


def test_beside_nodefilter_the_hook_sees_the_rewritten_select(attempt):
    site = ("--nodes", "nodes.txt", "--resources", "server.txt")
    request = ("--", "-l", "select=ranks=6:node_filter=model==bro")
    hook = 'e.reject("it asks for %s" % e.job.Resource_List["select"])'
    assert attempt(hook, "queuejob", *site, *request)[1].count("Rejected: it asks for ranks=6:node_filter") == 1
    status, output = attempt(hook, "queuejob", *site, "--with-nodefilter", *request)
    assert status == 1
    assert "Rejected: it asks for 1:ncpus=6:mpiprocs=6:ompthreads=1:" in output
