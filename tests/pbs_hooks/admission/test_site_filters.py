"""Spare vnodes, and a queue's own filter."""

import json

import pytest

from pbs_hooks.testkit import MGR_CMD_SET, QUEUE, SERVER
from tests.site import SMALL

SPARE = {"filters": ["ngpus>0", "bigmem"], "plain_jobs": True}
GPUS = {"gpu1[0]", "gpu1[1]"}
ORDINARY = set(SMALL) - GPUS - {"has3"}


def admitted(site, job, chunk=0):
    return set(site.admitted(job, chunk)) & set(SMALL)


@pytest.fixture
def spared(bare):
    return bare.install(spare=SPARE)


def test_a_plain_job_keeps_off_spare_vnodes_and_gets_nothing_else_of_ours(spared):
    jobs = [spared.qsub("-l select=1:ncpus=24") for _ in range(6)]
    assert {vnode for job in jobs[:5] for vnode in spared.vnodes(job)} == {"has1", "has2", "bro1", "bro2", "bro3"}
    spared.period()
    assert (spared.job(jobs[5])["job_state"], "nf_request" in spared.resources(jobs[5])) == ("Q", False)


@pytest.mark.parametrize(
    "options, vnodes",
    [
        ("-l select=1:ngpus=1", GPUS),
        ("-l ngpus=1", GPUS),
        ("-l select=1:bigmem=true", {"has3"}),
        ("-l select=1:host=has3", {"has3"}),
        ("-l select=1:mem=400gb", {"has3", *GPUS}),
        ("-l select=1:ncpus=32", GPUS),
        ("-l select=1:node_filter=ngpus.ge.2", GPUS),
    ],
)
def test_a_job_that_asks_for_spare_vnodes_or_needs_them_gets_them(spared, options, vnodes):
    assert set(spared.vnodes(spared.qsub(options))) <= vnodes


def test_each_chunk_and_each_filter_is_judged_by_itself(spared):
    spared.scheduling(False)
    job = spared.qsub("-l select=1:ngpus=1+1:ncpus=32+2:ncpus=2:ngpus=0")
    assert [admitted(spared, job, chunk) for chunk in range(3)] == [ORDINARY | GPUS, ORDINARY | GPUS, ORDINARY]
    assert admitted(spared, spared.qsub("-l ncpus=2")) == ORDINARY


def test_by_default_only_jobs_that_use_us_keep_off(bare):
    site = bare.install(spare={"filters": SPARE["filters"]})
    assert site.select(site.qsub("-h -l select=1:ncpus=2")) == "1:ncpus=2"
    assert admitted(site, site.qsub("-h -l select=1:node_filter=model!=san")) == {
        "has1",
        "has2",
        "bro1",
        "bro2",
        "bro3",
    }
    assert set(site.vnodes(site.qsub("-l select=ranks=60"))) <= ORDINARY


def test_spare_hosts_are_marked_ahead(bare):
    site = bare.install(spare={"filters": ["host==san1|bro2"], "plain_jobs": True})
    site.scheduling(False)
    assert admitted(site, site.qsub("-l select=1")) == set(SMALL) - {"san1", "bro2"}


def test_a_plain_job_goes_through_untouched_and_starts_if_our_snapshot_is_broken(spared):
    waiting = spared.qsub("-h -l select=1:ncpus=24")
    spared.periodic(False)
    (spared.state / "snapshot.5").write_text("{")
    job = spared.qsub("-l select=1:ncpus=2")
    spared.run(f"qrls {waiting}")
    assert (spared.select(job), len(spared.vnodes(job)), spared.vnodes(waiting)) == ("1:ncpus=2", 1, ["has1"])


def test_waiting_jobs_follow_a_qalter_a_qmove_and_the_config(spared):
    altered, moved, freed = (spared.qsub("-h -l select=1:ncpus=2") for _ in range(3))
    spared.run(f"qalter -l select=2:ncpus=4 {altered}")
    assert admitted(spared, altered) == ORDINARY
    spared.queue("gpu", *GPUS)
    spared.run(f"qmove gpu {moved}")
    spared.until(lambda: admitted(spared, moved) >= GPUS, True)
    spared.install()
    spared.until(lambda: spared.select(freed), "1:ncpus=2")


def test_uninstall_gives_plain_jobs_their_select_back(spared, cli):
    jobs = [spared.qsub("-h -l select=1:ncpus=2"), spared.qsub("-h -l ncpus=2")]
    assert cli("uninstall")[0] == 0
    assert [(spared.select(job), spared.job(job)["Hold_Types"]) for job in jobs] == [("1:ncpus=2", "u")] * 2


def test_check_says_so(spared, cli):
    answer = json.loads(cli("check", "--json", "--", "-l", "select=1:ncpus=24")[1])
    assert sorted(answer["chunks"][0]["vnodes"]) == ["bro1", "bro2", "bro3", "has1", "has2"]
    assert "The site keeps it off spare vnodes: not {ngpus>0} and not {bigmem}" in answer["message"]


@pytest.mark.parametrize(
    "config, start",
    [
        ({"spare": {"filters": ["npgus>0"]}}, "spare.filters: unknown resource 'npgus'. Did you mean 'ngpus'?"),
        ({"spare": {"filters": ["model==Has"]}}, "spare.filters: no vnode has model 'Has'. Did you mean 'has'?"),
        ({"spare": {"filters": ["model==pbs.same"]}}, "spare.filters: 'model==pbs.same' leaves a choice."),
        ({"access": {"queues": ["wokq"]}}, "access.queues: there is no queue 'wokq'. Did you mean 'workq'?"),
    ],
)
def test_a_config_that_does_not_fit_the_server_is_refused_before_anything_is_imported(bare, cli, config, start):
    status, out, error = cli("install", "--config", bare.write("bad.json", json.dumps(config)))
    assert (status, out, error[: len("nodefilter: " + start)]) == (2, "", "nodefilter: " + start)


@pytest.fixture
def queues(site):
    site.queue("new", **{"resources_default.node_filter": "model==bro", "resources_max.walltime": "01:00:00"})
    site.queue("old", **{"resources_default.node_filter": "model!=bro.and.model!=rom"})
    site.qmgr(
        "create queue route queue_type=route,started=true",
        'set queue route route_destinations="new,old"',
        "set queue route enabled=true",
    )
    site.period()
    return site


def refusals(site):
    return json.loads(site.cli("status", "--json")[1])["refusals"]["total"]


@pytest.mark.parametrize(
    "options, models",
    [
        ("-q new -l select=2:ncpus=16", {"bro"}),
        ("-q new -l ncpus=16", {"bro"}),
        ("-q old -l select=1:node_filter=ncpus.gt.16", {"has"}),
        ("-q new -l select=1:ncpus=16 -l node_filter=model==has", {"has"}),
        ("-q route -l select=1:ncpus=16,walltime=10:00", {"bro"}),
        ("-q route -l select=1:ncpus=24,walltime=2:00:00", {"has"}),
    ],
)
def test_a_queues_filter_holds_from_admission_on(queues, options, models):
    queues.periodic(False)
    assert (queues.models(queues.qsub(options)), refusals(queues)) == (models, 0)


def test_the_servers_filter_holds_too_and_may_choose(site):
    site.server.manager(MGR_CMD_SET, SERVER, {"resources_default.node_filter": "model==bro.else.model==has"})
    site.period()
    site.periodic(False)
    assert (site.models(site.qsub("-l select=2:ncpus=16")), refusals(site)) == ({"bro"}, 0)


def test_after_a_qmove_a_job_has_the_filter_of_its_new_queue_and_not_the_old(queues):
    queues.install(period=600)
    job, plain = queues.qsub("-h -q new -l select=1:ncpus=20,walltime=60"), queues.qsub("-h -l select=1,walltime=60")
    queues.run(f"qmove old {job}")
    queues.run(f"qmove new {plain}")
    queues.until(lambda: {name[:3] for name in admitted(queues, job)}, {"san", "has"})
    queues.until(lambda: {name[:3] for name in admitted(queues, plain)}, {"bro"})
    queues.run(f"qmove workq {plain}")
    queues.until(lambda: queues.select(plain), "1")
    queues.run(f"qrls {job}")
    assert (queues.models(job), refusals(queues)) == ({"has"}, 0)


def test_a_filter_that_contradicts_the_queues_is_refused(queues):
    assert queues.refusal("-q new -l select=1:node_filter=model==has").splitlines()[:2] == [
        "the job can never run: no vnode matches.",
        "Its queue adds the filter 'model==bro'. A job-wide -l node_filter= of your own takes the place of that.",
    ]
    assert queues.refusal("-q new -l select=1:model=has").splitlines()[:2] == [
        "the job can never run: no host has what one chunk asks for.",
        "Its queue adds the filter model==bro",
    ]
    assert queues.select(queues.qsub("-h -l select=1:ncpus=2")) == "1:ncpus=2"


def test_doctor_finds_a_broken_filter_of_a_queue(site, cli):
    site.server.manager(MGR_CMD_SET, QUEUE, {"resources_default.node_filter": "modle==bro"}, "workq")
    status, out, _ = cli("doctor")
    assert status == 1 and "resources_default of the queue workq: unknown resource 'modle'." in out
