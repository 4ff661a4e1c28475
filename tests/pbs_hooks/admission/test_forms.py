"""The forms beyond pbs.same and else, from qsub to start: on an idle cluster, and with their first choice busy."""

import time

import pytest

from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.testkit import MATCH_RE, RESV, TEST_USER, TEST_USER1, UNSET
from tests.site import SMALL, at

SAN, HAS, BRO = ([f"{model}{n}" for n in (1, 2, 3)] for model in ("san", "has", "bro"))
NEW_OR_OLD = (
    "-l select=2:ncpus=28:node_filter=model==bro,walltime=2:00:00 -l select2=3:ncpus=16:model=san,walltime2=3:00:00"
)


def switches(vnodes):
    return [SMALL[name]["switch"] for name in vnodes]


def models(vnodes):
    return {name[:3] for name in vnodes}


# For each form: its options, what is busy, and what must hold of its vnodes when nothing is and when that is.
FORMS = {
    "highest": (
        "-l select=2:ncpus=16:node_filter=ncpus==pbs.highest.and.ngpus==0",
        BRO,
        lambda vnodes, is_busy: models(vnodes) == {"has" if is_busy else "bro"},
    ),
    "lowest": (
        "-l select=2:ncpus=16:node_filter=mem==pbs.lowest",
        SAN,
        lambda vnodes, is_busy: models(vnodes) <= ({"has", "bro"} if is_busy else {"san"}),
    ),
    "atmost": (
        "-l select=5:ncpus=16:node_filter=switch==pbs.atmost.2",
        ["san1", "has1"],
        lambda vnodes, _: len(vnodes) == 5 and len(set(switches(vnodes))) == 2,
    ),
    "distinct": (
        "-l select=3:ncpus=16:node_filter=switch==pbs.distinct",
        SAN,
        lambda vnodes, _: sorted(switches(vnodes)) == ["sw1", "sw2", "sw3"],
    ),
    "distinct by a plain resource": (
        "-l select=2:ncpus=16:node_filter=model==pbs.distinct",
        SAN,
        lambda vnodes, _: len(models(vnodes)) == 2,
    ),
    "unlike": (
        "-l select=2:ncpus=4:node_filter=switch==pbs.same.a"
        "+2:ncpus=4:node_filter=switch==pbs.same.b.and.switch!=pbs.same.a",
        ["san1", "has1", "bro1"],
        lambda vnodes, _: [len(set(switches(part))) for part in (vnodes[:2], vnodes[2:], vnodes)] == [1, 1, 2],
    ),
    "whole_node": (
        "-l select=2:whole_node=true:node_filter=model==pbs.same",
        SAN,
        lambda vnodes, is_busy: len(set(vnodes)) == 2 and models(vnodes) == {"has" if is_busy else "san"},
    ),
    "counts": (
        "-l 'select=ranks=28|56|84:model=bro'",
        ["bro1"],
        lambda vnodes, is_busy: len(vnodes) == (2 if is_busy else 3),
    ),
    "select2": (NEW_OR_OLD, BRO, lambda vnodes, is_busy: sorted(vnodes) == (SAN if is_busy else BRO[:2])),
    "dotted else": (
        "-l select=2:ncpus=24:node_filter=model==bro.else.pbs.any",
        BRO,
        lambda vnodes, is_busy: ("bro" in models(vnodes)) != is_busy,
    ),
}


@pytest.mark.parametrize("options, busy, holds", FORMS.values(), ids=list(FORMS))
def test_a_form_starts_on_the_right_vnodes_when_idle_and_when_its_first_choice_turns_busy(site, options, busy, holds):
    job = site.qsub(options)
    assert holds(site.vnodes(job), False)
    site.server.delete(job, wait=True)
    site.period()
    job = site.qsub(f"-h {options}")
    site.fill(*busy)
    site.server.rlsjob(job)
    assert holds(site.vnodes(job), True)
    assert site.stored(job).refusals == 0


def test_whole_nodes_get_all_that_they_have_also_on_a_host_of_several_vnodes(site):
    job = site.qsub("-l select=1:whole_node=true:ompthreads=4:node_filter=ngpus.gt.0")
    assert site.vnodes(job) == ["gpu1[0]", "gpu1[1]"]
    assert [site.resources(job)[name] for name in ("ncpus", "mem", "ngpus", "mpiprocs")] == ["64", "512gb", "4", "16"]


@pytest.mark.parametrize(
    "select, vnodes, message",
    [
        ("2:node_filter=switch==pbs.distinct", "san1 has1", "the chunks do not each have a switch of their own."),
        ("3:node_filter=switch==pbs.atmost.2", "san1 san2 san3", "the vnodes have 3 values of switch, and may have 2."),
        (
            "2:node_filter=ncpus==pbs.highest",
            "san1 has1",
            "the vnodes differ in ncpus, which the job asks to be the same.",
        ),
        (
            "1:node_filter=switch==pbs.same+1:node_filter=switch!=pbs.same",
            "san1 has1",
            "a chunk would share the switch that it asks to keep off.",
        ),
        (
            "1:whole_node=true:node_filter=ngpus==0",
            "has1",
            "the host of has1 has more ncpus than the job would get of it.",
        ),
    ],
)
def test_the_guard_checks_each_form(site, select, vnodes, message):
    site.scheduling(False)
    job = site.qsub(f"-l select={select}")
    amounts = "ncpus=16:mem=32gb" if "whole" in select else "ncpus=1"
    chosen = "+".join(f"({vnode}:{amounts})" for vnode in vnodes.split())
    assert message in site.refused(f"qrun -H '{chosen}' {job}", "root")


def test_an_array_with_distinct_is_altered_and_told_its_values(site):
    array = site.qsub("-h -J 1-2 -l select=2:node_filter=switch==pbs.distinct")
    site.run(f"qalter -l node_filter=model==bro {array}")
    site.server.rlsjob(array)
    subjob = array.replace("[]", "[2]")
    vnodes = site.vnodes(subjob)
    assert (models(vnodes), len(set(vnodes))) == ({"bro"}, 2)
    assert StoredPlan.decode(site.resources(subjob)["nf_plan"]).same == (("switch", ",".join(switches(vnodes))),)


def test_a_reservation_takes_the_forms_of_a_chunk_and_no_whole_alternatives(site):
    line = f"pbs_rsub -I 30 -R {at(time.time() + 999)} -D 60 -l select="
    answer = site.run(line + "2:ncpus=16:node_filter=switch==pbs.distinct+1:whole_node=true:model=bro")
    site.server.expect(RESV, {"resv_nodes": (MATCH_RE, r"san1.*san2.*bro1:ncpus=28")}, answer.split()[0])
    assert site.refused(line + "1 -l select2=2").startswith("a reservation takes no select2=")


def walltime_and_alternative(site, job):
    resources = site.resources(job)
    return resources.get("walltime"), StoredPlan.decode(resources["nf_plan"]).alternative


def test_each_alternative_has_its_walltime_as_last_altered(site):
    job = site.qsub(f"-h {NEW_OR_OLD}")
    site.run(f"qalter -l walltime=1:00:00 {job}")
    filler = site.fill(*BRO)
    site.run(f"qalter -l select3=1:model=has,walltime3=9:00:00 {job}")
    site.period()
    site.run(f"qalter -l node_filter=ngpus==0 {job}")
    assert walltime_and_alternative(site, job) == ("03:00:00", 1)
    site.server.delete(filler)
    site.until(lambda: walltime_and_alternative(site, job), ("01:00:00", 0))
    assert site.refused(f"qalter -l select=3:ncpus=28 {job}").startswith(
        "this select takes the place of the job's first"
    )


def test_a_job_without_a_walltime_gets_none_back(site):
    filler = site.fill(*BRO)
    site.period()
    job = site.qsub("-h -l select=1:model=bro -l select2=1:model=san,walltime2=60")
    assert walltime_and_alternative(site, job) == ("00:01:00", 1)
    site.server.delete(filler)
    site.wait(job, **{"Resource_List.walltime": (UNSET, None), "Resource_List.select": "1:model=bro"})


def test_a_filter_in_a_later_select_survives_qsub(site):
    site.fill(*BRO)
    site.period()
    for later in (
        """'select2=1:node_filter="bigmem and ncpus>16"'""",
        'select2=1:node_filter="bigmem and not model==san"',
    ):
        assert site.vnodes(site.qsub(f"-l select=1:model=bro -l {later}")) == ["has3"]


def test_an_alternative_is_no_way_round_the_limits_of_a_queue(site):
    site.queue("short", **{"resources_max.walltime": "2:30:00"})
    site.fill(*BRO)
    site.period()
    assert site.refusal(f"-q short {NEW_OR_OLD}") == (
        "select2: PBS would refuse the job for the queue short: its walltime is 3:00:00, and must be at most 02:30:00."
    )
    job = site.qsub(f"-h {NEW_OR_OLD} -l node_filter_wait=1")
    site.server.movejob(job, "short")
    site.server.rlsjob(job)
    site.period(4)
    assert (site.job(job)["job_state"], *walltime_and_alternative(site, job)) == ("Q", "02:00:00", 0)


NOTHING_LONG = """
import pbs
walltime = pbs.event().job.Resource_List["walltime"]
if pbs.event().requestor != "root" and walltime is not None and walltime > pbs.duration("02:30:00"):
    pbs.event().reject("that is too long")
"""


def test_an_alternative_is_no_way_round_a_sites_hook_that_exempts_root(site, cli):
    site.server.create_import_hook("site", {"event": "queuejob,modifyjob", "order": 5}, NOTHING_LONG)
    filler = site.fill(*BRO)
    site.period()
    job = site.qsub(f"{NEW_OR_OLD} -l node_filter_wait=2")
    site.server.log_match("it keeps its size and its alternative, as its owner may not .*that is too long", regexp=True)
    assert "It keeps its size and its alternative, as you may not change them: " in cli("why", job)[1]
    assert site.refusal(NEW_OR_OLD) == "that is too long"
    site.server.delete(filler)
    assert (site.models(job), *walltime_and_alternative(site, job)) == ({"bro"}, "02:00:00", 0)


def test_a_range_grows_no_further_than_the_limit_on_queued_resources(site):
    filler = site.fill(*BRO)
    site.period()
    job = site.qsub("-l select=ranks=8-80:model=bro", TEST_USER1)
    site.scheduling(False)
    site.qmgr(f'set server max_queued_res.ncpus = "[u:{TEST_USER1}=50]"')
    site.qsub("-h -l select=40:ncpus=1", TEST_USER1)
    site.server.delete(filler, wait=True)
    site.period(3)
    site.scheduling(True)
    assert 8 <= sum(site.ranks(job).values()) <= 10


def test_a_range_grows_in_its_owners_name(site):
    site.server.create_import_hook("who", {"event": "modifyjob", "order": 5}, WHO_GROWS)
    filler = site.fill(*BRO)
    site.period()
    job = site.qsub("-l select=ranks=8-80:model=bro")
    assert site.resources(job)["mpiprocs"] == "8"
    site.scheduling(False)
    site.server.delete(filler, wait=True)
    site.wait(job, **{"Resource_List.mpiprocs": 80, "Account_Name": TEST_USER})
    assert site.refused(f"qalter -l nf_plan=pending {job}").startswith("the job was altered while")


WHO_GROWS = """
import pbs
if pbs.event().job.Resource_List["select"] is not None:
    pbs.event().job.Account_Name = pbs.event().requestor
"""
