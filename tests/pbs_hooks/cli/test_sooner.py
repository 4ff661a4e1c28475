"""What would start sooner, from `check` and from `why`. Each line that is offered is also submitted."""

import json
import random
import shlex
import time

import pytest

from benchmarks.generated import request, small_cluster
from pbs_hooks.testkit import RESV, TEST_USER
from tests.site import SMALL, at

BRO = ("bro1", "bro2", "bro3")


@pytest.fixture(autouse=True)
def as_the_user(monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: TEST_USER)


def sooner(site, options):
    status, out, _ = site.cli("check", "--json", "--", *shlex.split(options))
    assert status == 0, out
    return json.loads(out)["sooner"]


def changes(site, options):
    return [each["change"] for each in sooner(site, options)]


def sooner_for(site, job):
    (found,) = json.loads(site.cli("why", "--json", job)[1])
    return found["sooner"]


def starts_on(site, job):
    vnodes = site.vnodes(job)
    site.server.delete(job, wait=True)
    return vnodes


def altered(site, qalter):
    """PBS starts no cycle for a qalter."""
    site.run(qalter)
    site.period()
    site.scheduling(True)


def occupy(site, walltime, *vnodes):
    select = "+".join(f"1:ncpus={SMALL[name]['ncpus']}:vnode={name}" for name in vnodes)
    site.vnodes(site.qsub(f"-l select={select},walltime={walltime}"))


@pytest.mark.core
def test_each_kind_of_change_is_offered_and_starts(site):
    site.fill("bro1")
    found = sooner(site, "-l select=3:ncpus=24:node_filter=model==bro -l place=scatter,walltime=1:00:00")
    rest = "-l place=scatter -l walltime=1:00:00"
    assert [(each["change"], each["options"], each["now"]) for each in found] == [
        ("take model==has in place of model==bro", f"-l select=3:ncpus=24:node_filter=model==has {rest}", True),
        ("ask for 2 chunks in place of 3", f"-l select=2:ncpus=24:node_filter=model==bro {rest}", True),
        ("drop model==bro", f"-l select=3:ncpus=24 {rest}", True),
    ]
    assert [len(starts_on(site, site.qsub(each["options"]))) for each in found] == [3, 2, 3]


def test_the_text_has_a_line_to_paste(site):
    site.fill("has3")
    out = site.cli("check", "--", "-l", "select=1:ncpus=4:node_filter=bigmem.and.ncpus.ge.24")[1]
    assert "\nTo start now, drop bigmem:\n    -l 'select=1:ncpus=4:node_filter=ncpus>=24'\n" in out
    job = site.qsub("-l select=1:ncpus=4:node_filter=bigmem,walltime=60")
    wanted = f"\nTo start now, drop bigmem:\n    qalter -l select=1:ncpus=4:node_filter=pbs.any {job}\n"
    assert site.cli("why", job)[1].endswith(wanted)


def test_ranks_thresholds_and_plain_jobs(site):
    site.fill("bro1", "has3", "gpu1[0]", "gpu1[1]")
    assert "ask for 56 ranks in place of 80" in changes(site, "-l select=ranks=80:node_filter=model==bro")
    assert changes(site, "-l select=1:node_filter=mem.ge.500gb")[0] == "take mem>=128gb in place of mem>=500gb"
    assert changes(site, "-l select=1:ncpus=24:bigmem=true") == ["drop bigmem=true"]
    assert [each["options"] for each in sooner(site, "-l ncpus=24,model=rom")][0] == (
        "-l select=1:ncpus=24:model=bro -l place=pack"
    )


@pytest.mark.parametrize("key", ["qalter", "options"])
@pytest.mark.parametrize(
    "options",
    [
        "-l select=1:ncpus=24:model=bro",
        "-l ncpus=24,model=bro",
        "-l nodes=1:ppn=24 -l node_filter=model==bro",
        "-l ncpus=24 -l node_filter=model==bro",
        "-J 1-2 -l select=1:ncpus=24:node_filter=ncpus==28 -l node_filter=model!=san",
    ],
)
def test_the_qalter_starts_a_queued_job(site, options, key):
    site.fill(*BRO)
    job = site.qsub(options)
    best = sooner_for(site, job)[0]
    assert best["now"]
    altered(site, best["qalter"] if key == "qalter" else f"qalter {best['options']} {job}")
    site.wait(job, job_state="B" if "[]" in job else "R")


def test_a_shorter_walltime_fits_before_a_reservation(site):
    name = site.run(f"pbs_rsub -R {at(time.time() + 3600)} -D 7200 -l select=3:ncpus=28:model=bro").split()[0]
    site.until(lambda: "resv_nodes" in site.server.status(RESV, id=name)[0], True)
    options = "-l select=3:ncpus=28:node_filter=ncpus==28 -l walltime=2:00:00"
    (found,) = (each for each in sooner(site, options) if "walltime" in each["change"])
    assert (found["change"], found["now"]) == ("ask for a walltime of 00:55:00", True)
    assert "but its vnodes are reserved.\n" in site.cli("check", "--", *options.split())[1]
    assert sorted(starts_on(site, site.qsub(found["options"]))) == list(BRO)


def test_the_qalter_of_a_walltime_has_the_select_too_if_the_job_has_choices(site):
    name = site.run(f"pbs_rsub -R {at(time.time() + 3600)} -D 7200 -l select=3:ncpus=28:model=bro").split()[0]
    site.until(lambda: "resv_nodes" in site.server.status(RESV, id=name)[0], True)
    for text, is_repeated in (("model==bro", False), ("model==pbs.same", True)):
        select = f"-l select=3:ncpus=28:node_filter={text} "
        job = site.qsub(f"{select} -l walltime=2:00:00")
        assert f"qalter {select * is_repeated}-l walltime=00:55:00 {job}" in [
            each["qalter"] for each in sooner_for(site, job)
        ]
        site.server.delete(job)


def test_a_later_start_is_offered_only_if_it_is_much_earlier(site):
    occupy(site, "10:00:00", *BRO)
    occupy(site, "9:00:00", "gpu1[0]", "gpu1[1]")
    occupy(site, "1:00:00", "has1", "has2", "has3")
    found = sooner(site, "-l select=1:ncpus=24:model=bro,walltime=60")
    assert [(each["change"], each["now"]) for each in found] == [
        ("take model=has in place of model=bro", False),
        ("drop model=bro", False),
    ]
    assert found[0]["start"] == pytest.approx(time.time() + 3600, abs=120)


def test_there_is_none_for_a_job_that_does_not_wait_for_vnodes(site):
    site.fill(*BRO)
    assert sooner(site, "-l select=1:model=has") == sooner(site, "-h -l select=1:model=bro") == []
    assert sooner_for(site, site.qsub("-h -l select=1:model=bro")) == []
    site.qmgr("set queue workq max_run = [u:PBS_GENERIC=1]")
    assert sooner(site, "-l select=1:model=bro") == []


def test_there_is_none_for_a_job_that_is_still_in_a_routing_queue(site):
    site.fill(*BRO)
    site.queue("router", queue_type="route", route_destinations="workq", started=False)
    assert sooner_for(site, site.qsub("-q router -l select=1:model=bro")) == []


@pytest.mark.parametrize("most, has_some", [(3, False), (4, True)])
def test_there_is_none_for_an_array_that_runs_as_many_subjobs_as_it_may(site, most, has_some):
    job = site.qsub(f"-J 1-9%{most} -l select=1:ncpus=24:model=bro")
    site.until(lambda: "Running:3 " in site.job(job)["array_state_count"], True)
    assert bool(sooner_for(site, job)) == has_some


def test_a_change_stays_within_the_limits_of_the_queue(site):
    site.fill("bro1", "bro2")
    assert "ask for 1 chunk in place of 3" in changes(site, "-l select=3:ncpus=28:model=bro")
    site.qmgr("set queue workq resources_min.ncpus = 56")
    assert not [each for each in changes(site, "-l select=3:ncpus=28:model=bro") if "chunk" in each]


def test_no_change_lifts_an_excluded_host(bare):
    site = bare.install(aliases={"healthy": "host!=bro3"})
    site.fill("bro1", "bro2", "gpu1[0]", "gpu1[1]")
    for text in ("host!=bro3", "healthy", "not.vnode==bro3", "host==bro[1-2]", "host!=bro3.or.model==san"):
        assert sooner(site, f"-l select=1:ncpus=28:node_filter={text}") == []
    job = site.qsub("-h -l select=1:ncpus=24 -l node_filter=model==bro")
    assert site.cli("exclude", "bro3", "has1", "has2", "--jobs", job)[0] == 0
    site.run(f"qrls {job}")
    dropped = next(each for each in sooner_for(site, job) if each["change"] == "drop model==bro")
    assert starts_on(site, site.qsub(dropped["options"])) == ["has3"]
    altered(site, dropped["qalter"])
    assert site.vnodes(job) == ["has3"]


@pytest.mark.parametrize("options", ["-l select=1:vnode=bro1", "-l select=1:host=bro1", "-l host=bro1"])
def test_no_change_drops_the_host_or_vnode_that_a_chunk_names(site, options):
    site.fill("bro1")
    assert sooner(site, options) == sooner_for(site, site.qsub(options)) == []


def test_no_change_lifts_the_filter_of_a_queue(site):
    site.qmgr('set queue workq resources_default.node_filter = "model!=san"')
    site.fill(*BRO, "has1", "has2", "has3", "gpu1[0]", "gpu1[1]")
    site.write("own.sh", "#PBS -l node_filter=model==bro\nsleep 300\n")
    for options in ("-l select=1:model=bro", "-l node_filter=model==bro", str(site.server.workdir / "own.sh")):
        assert sooner(site, options) == []


def test_no_change_lifts_what_the_site_requires(bare):
    site = bare.install(require={"*": "model!=san"})
    site.fill(*BRO, "has1", "has2", "gpu1[0]", "gpu1[1]")
    job = site.qsub("-l select=1:ncpus=16:node_filter=model==bro")
    found = sooner_for(site, job)
    assert [each["change"] for each in found] == ["take model==has in place of model==bro", "drop model==bro"]
    assert [starts_on(site, site.qsub(each["options"])) for each in found] == [["has3"], ["has3"]]


def test_no_change_takes_spare_vnodes(bare):
    site = bare.install(spare={"filters": ["model==san"]})
    site.fill(*BRO, "has1", "has2", "has3", "gpu1[0]", "gpu1[1]")
    assert sooner(site, "-l select=1:node_filter=model==bro") == []


def test_a_filter_in_the_script_is_overridden(site):
    site.fill("has3")
    script = site.write("own.sh", "#PBS -l node_filter=bigmem\nsleep 300\n")
    (found,) = sooner(site, str(script))
    assert found["options"] == "-l node_filter=pbs.any"
    site.vnodes(site.run(f"qsub {found['options']} own.sh"))


def test_every_now_of_generated_jobs_starts(empty):
    generator = random.Random(3)
    empty.add(small_cluster())
    site = empty.install()
    for model, cores in (("san", 16), ("ivy", 10), ("has", 24), ("bro", 14), ("rom", 16)):
        site.vnodes(site.qsub(f"-l select=2:ncpus={cores}:model={model},place=scatter"))
    site.period()
    started = 0
    while started < 15:
        answer = json.loads(site.cli("check", "--json", *shlex.split(request(generator, 5).options))[1])
        for each in answer.get("sooner", ()):
            if each["now"]:
                starts_on(site, site.qsub(each["options"]))
                started += 1


@pytest.mark.parametrize("place", ["scatter", "scatter:excl"])
def test_no_change_is_offered_whose_room_the_scheduler_would_miss(cli, tmp_path, place):
    """Without its filter the first chunk would take the one vnode that suits the second."""
    vnodes = {"a": ("free", 32), "b": ("free", 8), "c": ("job-busy", 16)}
    lines = (f"{name}\n state = {state}\n resources_available.ncpus = {n}\n" for name, (state, n) in vnodes.items())
    (tmp_path / "nodes").write_text("".join(lines))

    def offered(select):
        out = cli("check", "--nodes", tmp_path / "nodes", "--json", "-l", f"select={select},place={place}")[1]
        return [each["change"] for each in json.loads(out)["sooner"]]

    assert offered("1:node_filter=ncpus==16+1:ncpus=32") == []
    assert offered("1:ncpus=32+1:node_filter=ncpus==16") == ["drop ncpus==16"]
