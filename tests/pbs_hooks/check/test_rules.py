"""PBS's rules for queues and vnodes. Each is followed, or named as not considered."""

import json
import shlex
import time

import pytest

from pbs_hooks.testkit import RESV, TEST_USER
from tests.site import at

NODE = "{0}\n  state = free\n  resources_available.ncpus = 64\n  resources_available.mem = 256gb\n{1}\n"
OPEN = "create queue q\nset queue q enabled = True\nset queue q started = True\nset server default_queue = q\n"
RESOURCES = (
    "create resource cheap type=boolean\ncreate resource tier type=string\ncreate resource kinds type=string_array"
)


@pytest.fixture
def check(cli, tmp_path, monkeypatch):
    """On two nodes of 64 cores, for the user ann. Gives the lines of the answer."""
    monkeypatch.setattr("getpass.getuser", lambda: "ann")

    def run(options, *settings, first_node="", flags=()):
        (tmp_path / "nodes").write_text(NODE.format("n1", first_node) + "\n" + NODE.format("n2", ""))
        (tmp_path / "server").write_text("\n".join([OPEN, RESOURCES, *settings]))
        files = ["--nodes", tmp_path / "nodes", "--resources", tmp_path / "server"]
        status, out, _ = cli("check", *files, *flags, "--", *shlex.split(options))
        assert status == (0 if out.startswith(("Yes", "{")) else 1)
        return out.splitlines()

    return run


# Each as OpenPBS v23.06.06 answers it.
TEXT_LIMITS = [
    ("min.cheap = False", "cheap=True", "its cheap is True, and must be False (resources_min)"),
    ("min.cheap = True", "cheap=false", "its cheap is false, and must be True (resources_min)"),
    ("min.cheap = True", "cheap=1", None),
    ("max.cheap = False", "cheap=True", None),
    ("max.tier = m", "tier=z", "its tier is z, and must be at most m"),
    ("max.tier = 9", "tier=10", None),
    ("min.tier = m", "tier=a", "its tier is a, and must be at least m"),
    ("min.tier = m", "walltime=60", None),
    ("min.kinds = a", "kinds=b", "its kinds is b, and must be a (resources_min)"),
    ("max.kinds = a", "kinds=b", None),
    ("max.software = m", "software=z", "its software is z, and must be at most m"),
    ("min.nice = -5", "nice=-9", "its nice is -9, and must be at least -5"),
]


@pytest.mark.parametrize("limit, asked, fault", TEXT_LIMITS)
def test_a_queue_s_limits_hold_for_every_type(check, limit, asked, fault):
    wanted = f"No: PBS would refuse the job for the queue q: {fault}."
    assert check(f"-l {asked}", f"set queue q resources_{limit}")[0] == (
        wanted if fault else "Yes: the job can run in the queue q, and there is room now."
    )


@pytest.mark.pbs_live
def test_the_real_qsub_agrees_on_those_limits(empty):
    empty.qmgr(*RESOURCES.splitlines())
    refused = []
    for number, (limit, asked, _) in enumerate(TEXT_LIMITS):
        empty.queue(f"q{number}")
        empty.qmgr(f"set queue q{number} resources_{limit}")
        refused.append(empty.server.shell(f"qsub -h -q q{number} -l {asked} job.sh", TEST_USER).returncode != 0)
    assert refused == [fault is not None for _, _, fault in TEXT_LIMITS]


def test_a_site_routes_by_a_boolean(check):
    queues = [f"create queue {name} enabled=True,started=True" for name in ("dear", "low", "in")]
    settings = [*queues, "set queue dear resources_min.cheap = False", "set queue low resources_min.cheap = True"]
    settings += ["set queue in queue_type = Route", "set queue in route_destinations = dear,low"]
    assert check("-q in -l cheap=True", *settings)[0].startswith("Yes: the job can run in the queue low,")


@pytest.mark.parametrize(
    "setting, fault",
    [
        ('queue q max_run_res.ncpus = "[u:PBS_GENERIC=90]"', "the queue q allows one user 90 (max_run_res)"),
        ('queue q max_run_res.ncpus = "[u:PBS_GENERIC=90],[u:ann=128]"', None),
        ('queue q max_run_res.ncpus = "[u:bob=1]"', None),
        ('server max_run_res.ncpus = "[p:PBS_GENERIC=90]"', "the server allows one project 90 (max_run_res)"),
        ('server max_run_res.ncpus = "[g:PBS_GENERIC=90],[g:big=999]"', None),
        ("server max_user_res.ncpus = 90", "the server allows one user 90 (max_user_res)"),
        ("queue q resources_available.ncpus = 90", "the queue q allows all jobs together 90 (resources_available)"),
        ('server max_run_res.ncpus = "[u:PBS_GENERIC=90]"\nset server resources_available.nf_cap = v', None),
    ],
)
def test_a_job_that_is_alone_over_a_limit_on_running_jobs(check, setting, fault):
    first = check("-l select=2:ncpus=64", f"set {setting}")[0]
    never = f"No: the job would never start, as it alone is over a limit: its ncpus is 128, and {fault}."
    assert first == never if fault else first.startswith("Yes")


@pytest.mark.parametrize("name", ["max_queued_res", "queued_jobs_threshold_res"])
def test_limits_on_queued_resources(check, name):
    setting = f'set queue q {name}.ncpus = "[u:PBS_GENERIC=30]"'
    assert check("-l select=ranks=16-128", setting)[1] == "select=1:ncpus=30:mpiprocs=30:ompthreads=1"
    assert check("-J 1-4 -l select=ranks=2-128", setting)[1] == "select=1:ncpus=7:mpiprocs=7:ompthreads=1"
    assert check("-l select=ranks=31-128", setting)[0].startswith("No: ")
    assert check("-l select=1:ncpus=31", setting)[0] == (
        f"No: PBS would refuse the job for the queue q: its ncpus is 31, and the queue q allows one user 30 ({name})."
    )


def test_qsub_takes_a_range_under_a_limit_on_queued_resources(site):
    site.qmgr('set queue workq max_queued_res.ncpus = "[u:PBS_GENERIC=30]"')
    site.period()
    assert sum(site.ranks(site.qsub("-l select=ranks=16-128")).values()) == 30


@pytest.mark.parametrize(
    "setting, named",
    [
        ("server acl_host_enable = True", "the server's acl_hosts"),
        ("server max_user_run = 3", "the server's max_user_run"),
        ("server jobscript_max_size = 1mb", "the server's jobscript_max_size"),
        ('queue q max_run = "[u:PBS_GENERIC=2]"', "the queue q's max_run"),
        ("queue q max_queuable = 9", "the queue q's max_queuable"),
        ("queue q require_cred_enable = True", "the queue q's require_cred"),
        ('server max_queued_res.ncpus = "[o:PBS_ALL=9]"', "the server's max_queued_res, beyond this one job"),
        ("server scheduling = False", "that scheduling is off"),
        ('queue q max_run_res.ncpus = "[g:staff=9]"', "the queue q's max_run_res, for groups and projects"),
        ("server acl_host_enable = False", None),
        ("queue elsewhere max_running = 1", None),
    ],
)
def test_what_is_not_followed_is_named_when_it_is_set(check, setting, named):
    def spots(*settings):
        return json.loads(check("-l ncpus=1", *settings, flags=["--json"])[0])["not_considered"]

    assert spots(f"set {setting}") == spots() + ([named] if named else [])


def test_a_limit_on_a_vnode_is_named(check):
    assert check("-l ncpus=1", first_node="  max_user_run = 1")[-1] == "  max_user_run on 1 vnode"


@pytest.mark.parametrize(
    "options, answer",
    [
        ("select=1:ncpus=64:node_filter=host==n1", "Yes"),
        ("select=ranks=8-128:node_filter=host==n1", "Yes"),
        ("select=ranks=128", "No"),
        ("select=2:ncpus=64", "No"),
        ("select=1:ncpus=64+1:ncpus=1", "No"),
        ("select=2:whole_node=true", "No"),
        ("select=2:ncpus=64,place=scatter", "No"),
        # The scheduler's fast path for exclusive jobs does not look at the attribute.
        ("select=2:ncpus=64,place=scatter:excl", "Yes"),
    ],
)
def test_no_multinode_jobs(check, options, answer):
    assert check(f"-l {options}", first_node="  no_multinode_jobs = True")[0].partition(":")[0] == answer


def test_no_multinode_jobs_is_given_as_the_cause(check):
    lines = check("-l select=2:node_filter=host==n1", first_node="  no_multinode_jobs = True")
    assert (
        lines[0] == "No: the job can never run: the vnodes that match take only jobs of one chunk (no_multinode_jobs)."
    )


@pytest.mark.parametrize(
    "sharing, place, has_room",
    [
        ("default_shared", "free", True),
        ("default_shared", "excl", False),
        ("ignore_excl", "excl", True),
        ("default_excl", "free", False),
        ("default_excl", "shared", True),
        ("force_excl", "shared", False),
    ],
)
def test_sharing_decides_whether_a_used_vnode_has_room(check, sharing, place, has_room):
    node = f"  sharing = {sharing}\n  resources_assigned.ncpus = 1"
    answer = check(f"-l select=1:host=n1,place={place}", first_node=node, flags=["--now"])[0]
    assert answer.startswith("Yes" if has_room else "Not now")


@pytest.mark.parametrize(
    "sharing, place, has_room",
    [("default_shared", "excl", True), ("default_shared", "exclhost", False), ("force_exclhost", "free", False)],
)
def test_a_job_that_takes_whole_hosts_needs_all_their_vnodes_idle(check, sharing, place, has_room):
    sibling = NODE.format("n1b", "  resources_available.host = n1\n  resources_assigned.ncpus = 1")
    node = f"  sharing = {sharing}\n\n{sibling}"
    answer = check(f"-l select=1:vnode=n1,place={place}", first_node=node, flags=["--now"])[0]
    assert answer.startswith("Yes" if has_room else "Not now")


@pytest.mark.pbs_live
def test_a_job_takes_its_second_choice_if_the_first_has_no_multinode_jobs(site):
    site.qmgr(*(f"set node bro{number} no_multinode_jobs = true" for number in (1, 2, 3)))
    site.period()
    job = site.qsub("-l select=2:ncpus=2:node_filter=model==bro.else.model==has,place=scatter,node_filter_wait=9000")
    assert site.models(job) == {"has"}


@pytest.mark.parametrize("closing", [pytest.param("resv_enable = false", marks=pytest.mark.pbs_live), "queue = own"])
def test_a_reservation_takes_its_second_choice_if_it_may_not_have_the_first(site, closing):
    site.queue("own")
    site.qmgr(*(f"set node bro{number} {closing}" for number in (1, 2, 3)))
    site.period()
    line = f"pbs_rsub -R {at(time.time() + 3600)} -D 600 -l select=2:ncpus=24:node_filter=model==bro"
    reservation = site.run(line + ".else.model==has").split()[0]
    site.until(lambda: "has" in site.server.status(RESV, id=reservation)[0].get("resv_nodes", ""), True)
    assert "no vnode that a reservation may have (resv_enable, and tied to no queue) matches" in site.refused(line)


def test_resource_unset_infinite(bare, cli):
    bare.sched_config.write_text(bare.sched_config.read_text() + '\nresource_unset_infinite: "bigmem,ngpus"\n')
    bare.server.add_sched_resource("switch")
    site = bare.install()
    assert site.vnodes(site.qsub("-l select=1:node_filter=bigmem")) == ["has3"]
    statuses = {
        "select=1:model=san:bigmem=True": 0,
        "select=1:model=san:ngpus=9": 0,
        "select=1:model=has:ncpus=24:mem=500gb:bigmem=False": 1,
        "select=1:model=rom:ngpus=9": 1,
    }
    assert {line: cli("check", "--", "-l", line)[0] for line in statuses} == statuses


def test_a_range_leaves_room_under_a_queued_limit_for_its_owner_s_other_jobs(site):
    site.qmgr('set queue workq max_queued_res.ncpus = "[u:PBS_GENERIC=30]"')
    site.scheduling(False)
    site.period()
    # Nothing starts or ends from here on.
    other = site.qsub("-h -l ncpus=10")
    site.period()
    job = site.qsub("-l select=ranks=8-128")
    site.period(2)
    assert site.resources(job)["ncpus"] == "20"
    site.server.delete([job, other], wait=True)
    site.period()
    assert site.resources(site.qsub("-l select=ranks=8-128"))["ncpus"] == "30"


def test_the_subjobs_of_an_array_share_a_queued_limit(site):
    site.qmgr('set queue workq max_queued_res.ncpus = "[u:PBS_GENERIC=30]"')
    site.scheduling(False)
    site.period()
    job = site.qsub("-J 1-3 -l select=ranks=2-128")
    site.period(2)
    assert (site.resources(job)["ncpus"], site.stored(job).kept) == ("10", None)
    site.run(f"qalter -l select=ranks=4-64 {job}")
    assert site.resources(job)["ncpus"] == "10"


def test_a_queue_that_is_not_started_starts_nothing_now(check):
    lines = check("-l ncpus=1", "set queue q started = False", flags=["--now"])
    assert (lines[0][:8], lines[2]) == (
        "Not now:",
        "There is no telling when it would start, as its queue is not started.",
    )


@pytest.mark.parametrize(
    "limit", ["resources_max.ncpus = 30", 'max_queued_res.ncpus = "[o:PBS_ALL=30]"', "max_user_res.ncpus = 30"]
)
def test_a_range_that_is_routed_keeps_to_the_limits_of_its_destination(check, limit):
    route = "create queue in queue_type=Route,enabled=True,started=True,route_destinations=q"
    lines = check("-q in -l select=ranks=16-128", route, f"set queue q {limit}")
    assert lines[1] == "select=1:ncpus=30:mpiprocs=30:ompthreads=1"


def test_the_server_routes_such_a_range(site):
    site.queue("small", **{"resources_max.ncpus": 30})
    site.queue("route", queue_type="route", route_destinations="small")
    site.period()
    assert sum(site.ranks(site.qsub("-q route -l select=ranks=16-128")).values()) == 30
