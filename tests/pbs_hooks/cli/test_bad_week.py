"""`exclude`, `why` and `show` on a server, with the sessions in the docs."""

import doctest
import re
import shlex
import sys
import time

import pytest

from pbs_hooks.testkit import JOB, RESV, TEST_USER, TEST_USER1
from tests.conftest import ROOT
from tests.site import SMALL, at

SESSIONS = re.findall(r"(?ms)^```shell-session\n(.*?)^```", (ROOT / "docs" / "commands.md").read_text())


@pytest.fixture
def me(site, cli, monkeypatch):
    """Runs the command for the test user, and on a real server as that user too."""
    monkeypatch.setattr("getpass.getuser", lambda: TEST_USER)

    def run(*arguments):
        if not site.is_live:
            return cli(*arguments)
        words = [sys.executable, "-c", "from pbs_hooks.cli import main; exit(main())", *arguments]
        done = site.server.shell(" ".join(map(shlex.quote, words)), TEST_USER)
        return done.returncode, done.stdout, done.stderr

    return run


def reserve(site, options, start):
    name = site.run(f"pbs_rsub -R {at(start)} -D 3600 {options}").split()[0]
    site.until(lambda: "resv_nodes" in site.server.status(RESV, id=name)[0], True)
    return name


def kept_off(site, job):
    site.period()
    return sorted(SMALL.keys() - set(site.admitted(job)))


@pytest.mark.parametrize("session", SESSIONS, ids=lambda session: session.split("$ nodefilter ")[1].split()[0])
def test_a_session_in_the_docs(site, me, session):
    ids = {}

    def with_real_ids(text):
        return re.sub(r"R?10[0-9](\[\])?\.server", lambda found: ids[found.group()], text)

    for line, _, shown in (part.partition("\n") for part in session.split("$ ")[1:]):
        if not line.startswith("nodefilter "):
            ids[shown.split()[0]] = site.run(line).split()[0]
            site.period()
            continue
        status, out, error = me(*shlex.split(with_real_ids(line))[1:])
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert status == 0 and doctest.OutputChecker().check_output(with_real_ids(shown), out + error, flags), (
            out + error
        )


def test_exclude_adds_to_what_each_job_has_and_undo_takes_back_only_that(site, me):
    site.scheduling(False)
    own = "-l node_filter=host!=has2 -l node_filter=model!=rom"
    filtered, plain, other = site.qsub(own), site.qsub("-l select=1:mpiprocs=8"), site.qsub("", TEST_USER1)
    before = {job: (me("show", job)[1], site.resources(job)["ncpus"]) for job in (filtered, plain, other)}
    assert me("exclude", "has1,has2") == (0, f"{filtered} keeps off has[1-2].\n{plain} keeps off has[1-2].\n", "")
    assert me("exclude", "SAN1.example.org", "gpu1[0]")[0] == 0
    assert kept_off(site, plain) == ["gpu1[0]", "gpu1[1]", "has1", "has2", "san1"]
    assert (site.resources(plain)["ncpus"], "nf_request" in site.resources(other)) == ("1", False)
    assert me("exclude", "--undo", "has2", "gpu1")[0] == 0
    assert kept_off(site, filtered) == ["gpu1[0]", "gpu1[1]", "has1", "has2", "san1"]
    assert "has2" not in kept_off(site, plain)
    assert me("exclude", "--undo")[1] == f"{filtered} has no hosts from exclude.\n{plain} has no hosts from exclude.\n"
    assert site.request(filtered).filters == ("host!=has2", "model!=rom")
    assert (me("show", plain)[1], site.resources(plain)["ncpus"]) == before[plain]
    assert not {"nf_request", "nfilter", "node_filter"} & site.resources(plain).keys()


@pytest.mark.parametrize("key", ["node_filter", "nfilter"])
def test_exclude_keeps_a_queue_s_filter_in_force_as_a_default(site, me, key):
    site.queue("old", **{f"resources_default.{key}": "model==san"})
    site.period()
    job = site.qsub("-h -q old -l select=1:ncpus=1")
    assert me("exclude", "san[1-2]")[0] == 0
    again = site.qsub("-h " + me("show", job)[1].strip())
    assert [sorted(SMALL.keys() - set(kept_off(site, each))) for each in (job, again)] == [["san3"], ["san3"]]
    site.run(f"qmove workq {job}")
    site.period()
    assert [name for name in kept_off(site, job) if not name.startswith("gpu")] == ["san1", "san2"]


def test_an_excluded_host_stays_so_beside_else_and_after_a_new_filter(site, me):
    job = site.qsub("-h -l select=1:ncpus=24 -l node_filter=model==bro.else.model==has")
    assert me("exclude", "bro*", "has[1-2]")[0] == 0
    site.run(f"qalter -l node_filter=ncpus.le.28 {job}")
    site.run(f"qrls {job}")
    assert site.vnodes(job) == ["has3"]


def test_the_waiting_subjobs_of_a_running_array_keep_off_an_excluded_host(site, me):
    blocker = site.fill("bro2", "bro3")
    array = site.qsub("-J 1-3 -l select=1:ncpus=28:model=bro")
    first, second, third = (array.replace("[]", f"[{number}]") for number in (1, 2, 3))
    assert site.vnodes(first) == ["bro1"]
    assert me("exclude", "bro1", "bro2") == (0, f"{array} keeps off bro[1-2].\n", "")
    site.run(f"qdel {blocker} {first}")
    assert (site.vnodes(second), site.job(third)["job_state"]) == (["bro3"], "Q")


def test_what_exclude_refuses(site, me):
    running, tight, free = site.fill("san1"), site.qsub("-h -l node_filter=bigmem"), site.qsub("-h")
    status, out, error = me("exclude", "has3", "--jobs", running, tight, free)
    assert (status, out) == (1, f"{free} keeps off has3.\n")
    assert error.splitlines()[0] == f"nodefilter: {running} is unchanged: it does not wait."
    assert f"nodefilter: {tight} is unchanged: the job can never run: no vnode matches.\n" in error
    assert site.request(tight).filters == ("bigmem",)
    problems = {
        "has9": "no vnode has host 'has9'. No job was changed.",
        "has01": "no vnode has host 'has01'. Did you mean 'has1'? Case and leading zeros count.",
        'a" or b': "'a\" or b' is not a host's name. Write it like n007, n[010-012] or n01*.",
        "": "name the hosts to keep off, as in: nodefilter exclude n007 n[010-012]",
    }
    assert {name: me("exclude", name) for name in problems} == {
        name: (2, "", f"nodefilter: {text}\n") for name, text in problems.items()
    }


def test_the_table_has_only_my_waiting_jobs_and_says_never(site, me):
    assert me("why") == (0, "You have no waiting jobs.\n", "")
    site.fill("has3")
    job = site.qsub("-l node_filter=bigmem")
    site.qsub("-h", TEST_USER1)
    site.change("has3", bigmem=False)
    status, out, _ = me("why")
    assert (status, [line.split(None, 5) for line in out.splitlines()[1:]]) == (
        1,
        [[job, "job.sh", "workq", "Q", "never", "The job can never run: no vnode matches."]],
    )


def test_why_knows_when_a_job_stops_holding_out(site, me):
    busy = site.qsub("-l select=3:ncpus=28:model=bro,walltime=2:00:00")
    site.vnodes(busy)
    job = site.qsub("-l select=1:ncpus=24:node_filter=model==bro.else.model==has,node_filter_wait=600")
    site.period()
    said = "It keeps to its first choice for another 10 minutes (node_filter_wait). Another choice could start it then"
    assert said in me("why", job)[1]
    assert " in 10 minutes " in me("why")[1]
    longer = site.qsub("-l select=1:ncpus=24:node_filter=model==bro.else.model==has,node_filter_wait=9:00:00")
    assert re.search(r"another 9 hours \(node_filter_wait\)\.\n.* in about (120 minutes|2 hours)", me("why", longer)[1])


def test_a_job_in_a_reservation_that_begins_later(site, me):
    start = int(time.time()) + 1200
    reservation = reserve(site, "-l select=1:ncpus=28:model=bro", start)
    queue = reservation.partition(".")[0]
    site.period()
    job = site.qsub(f"-q {queue} -l select=1:ncpus=4:node_filter=model==bro")
    out = me("why", job)[1]
    assert f"The job can run in the queue {queue}, once its reservation has begun.\n" in out
    assert f"It would not start before {time.ctime(start)}, in about 20 minutes, when its reservation begins.\n" in out
    assert "no telling" not in out
    assert me("why", reservation)[1].endswith(f"Waiting in its queue: {job}\n")


def test_a_reservation_that_its_own_jobs_fill_has_no_room(site, me):
    queue = reserve(site, "-l select=1:ncpus=8:model=bro", time.time() + 8).partition(".")[0]
    site.server.sleep(8)
    site.vnodes(site.qsub(f"-q {queue} -l select=1:ncpus=6,walltime=600"))
    answers = [me("check", "--now", "--", "-q", queue, "-l", f"ncpus={cores}")[1].partition(":")[0] for cores in (2, 3)]
    assert answers == ["Yes", "Not now"]


def test_why_says_that_a_reservation_holds_an_excluded_node(site, me):
    reservation = reserve(site, "-l select=1:ncpus=24:node_filter=bigmem", time.time() + 1200)
    site.periodic(False)
    site.change("has3", bigmem=False)
    status, out, _ = me("why", reservation)
    assert (status, "It holds nodes that its filter excludes: has3 does not match" in out) == (1, True)
    assert me("why", "R99999")[::2] == (
        2,
        "nodefilter: the server has no reservation R99999. PBS forgets one that is over, or that it has denied.\n",
    )


OPTIONS = [
    "-q other -N sweep -J 2-10:2%3 -A acct -P proj -j oe -m abe -M a@b,c@d -p 5 -l select=1:node_filter=bigmem",
    "-N paths -k oe -o /tmp/ -e /tmp/err.txt -r n -l select=1:ncpus=2",
    """-S /bin/bash -W umask=22 -v 'A=1,B="x,y z"' -l select=1:ncpus=2""",
]


@pytest.mark.parametrize("options", OPTIONS)
def test_what_show_prints_submits_the_same_job(site, me, options):
    site.queue("other")
    job = site.qsub(f"-h {options}")
    shown = me("show", job)[1].strip()
    assert sorted(shlex.split(shown)) == sorted(shlex.split(options))
    assert me("show", site.qsub(f"-h {shown}"))[1].strip() == shown


def test_show_names_the_route_to_a_queue_that_takes_only_routed_jobs(site, me):
    site.queue("inner", from_route_only=True)
    site.queue("route", queue_type="route", route_destinations="inner")
    job = site.qsub("-q route -l select=1:ncpus=2")
    site.server.expect(JOB, {"queue": "inner"}, job)
    assert me("show", job)[1] == "-q route -l select=1:ncpus=2\n"
