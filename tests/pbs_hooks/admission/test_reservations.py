"""Making a reservation of a job, and altering one."""

import time

import pytest

from nodefilter import Error
from pbs_hooks.admission.reservation import admit_reservation
from pbs_hooks.admission.shrinking import shrunk_select
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.qsub.options import Submission
from pbs_hooks.state.site import Site
from pbs_hooks.testkit import MATCH_RE, QUEUE, RESV, UNSET, Reservation

TWO_MODELS = "2:ncpus=16:node_filter=model==has+3:ncpus=16:node_filter=model==bro"


def shrunk(example, *selects):
    """A reservation with the first select, after a pbs_ralter to each of the others."""
    site = Site.idle(example, Config())
    changes = admit_reservation(Submission({"select": selects[0]}), None, site, 0).changes
    for given in selects[1:]:
        reservation = Job.from_reservation("R1", {f"Resource_List.{key}": text or "" for key, text in changes.items()})
        changes["select"] = shrunk_select(given, changes["select"], reservation, site)
    return changes["select"]


@pytest.mark.parametrize(
    "given, select",
    [
        (["1:ncpus=16+2:ncpus=16"], "1:ncpus=16:model=has+2:ncpus=16:model=bro"),
        (['2:nfilter="model==bro":ncpus=16'], "2:ncpus=16:model=bro"),
        (["2:ncpus=16:model=bro", "1:ncpus=16:node_filter=model==bro"], "1:ncpus=16:model=bro"),
        (["2:ncpus=16:model=bro", "ncpus=16"], "1:ncpus=16:model=bro"),
    ],
)
def test_the_chunks_of_a_smaller_select_keep_their_filters(example, given, select):
    assert shrunk(example, TWO_MODELS, *given) == select


@pytest.mark.parametrize(
    "given, problem", [("1:ncpus=16", "could mean several"), ("1:ncpus=16:node_filter=model==san", "is none")]
)
def test_any_other_select_is_refused_with_the_one_to_start_from(example, given, problem):
    with pytest.raises(Error) as caught:
        shrunk(example, TWO_MODELS, given)
    assert str(caught.value) == (
        f"chunk 1 {problem} of the reservation's, and PBS lets it only shrink. "
        "Lower the counts or drop chunks in: select=2:ncpus=16:model=has+3:ncpus=16:model=bro"
    )


def reserved(site, select):
    start = int(time.time()) + 9999
    attributes = {"Resource_List.select": select, "reserve_start": start, "reserve_end": start + 60}
    name = site.server.submit(Reservation(attrs=attributes))
    return site.server.expect(RESV, {"reserve_state": "RESV_CONFIRMED"}, name)["id"]


@pytest.mark.pbs_live
def test_pbs_ralter_shrinks_a_reservation_with_filters(site, cli):
    name = reserved(site, "2:ncpus=16:node_filter=ncpus==24+3:ncpus=16:node_filter=ncpus==28")
    assert "PBS lets it only shrink" in site.refused(f"pbs_ralter -l select=1:ncpus=16:node_filter=ncpus==16 {name}")
    for select, nodes in {
        "1:ncpus=16+3:ncpus=16": r"^\(has[^+]*(\+\(bro[^+]*){3}$",
        "2:ncpus=16:node_filter=ncpus==28": r"^\(bro[^+]*\+\(bro[^+]*$",
    }.items():
        assert site.run(f"pbs_ralter -I 30 -l select={select} {name}").endswith("CONFIRMED")
        site.server.expect(RESV, {"resv_nodes": (MATCH_RE, nodes)}, name)
    assert site.run(f"pbs_ralter -I 30 -D 120 {name}").endswith("CONFIRMED")
    site.period(2)
    assert cli("doctor")[0] == 0


@pytest.mark.pbs_live
def test_pbs_ralter_shrinks_a_reservation_that_is_in_pieces(site, cli):
    name = reserved(site, "5:ncpus=16:node_filter=host!=san1.and.ncpus.le.24")
    assert "+" in site.server.expect(RESV, {}, name)["Resource_List.select"]
    for select in ("4:ncpus=16:node_filter=host!=san1.and.ncpus.le.24", "2:ncpus=16"):
        assert site.run(f"pbs_ralter -I 30 -l select={select} {name}").endswith("CONFIRMED")
        held = site.server.expect(RESV, {"Resource_List.nodect": select[0]}, name)["resv_nodes"]
        assert held.count("(") == int(select[0]) and "san1" not in held and "bro" not in held
    site.period(2)
    assert cli("doctor")[0] == 0


@pytest.mark.pbs_live
def test_pbs_ralter_of_a_plain_reservation(site):
    name = reserved(site, "2:ncpus=16")
    assert "cannot be given a filter" in site.refused(f"pbs_ralter -l select=1:ncpus=16:node_filter=bigmem {name}")
    assert site.run(f"pbs_ralter -I 30 -l select=1:ncpus=16 {name}").endswith("CONFIRMED")
    assert "exception" not in site.refused("pbs_ralter -l select=1 R99999")
    site.server.log_match("nodefilter failed", existence=False)


@pytest.mark.pbs_live
def test_a_job_becomes_a_reservation_with_its_filters_and_its_binding(site, cli):
    site.qmgr("set queue workq started = false")
    for options, allowed in {
        "-l select=2:ncpus=2:node_filter=ncpus==24": {"has1", "has2", "has3"},
        "-l ncpus=2,node_filter=ncpus==28": {"bro1", "bro2", "bro3"},
        "-l ncpus=2,node_filter=model==bro": {"bro1", "bro2", "bro3"},
        "-l select=1:node_filter=model==san.and.host!=san1": {"san2", "san3"},
        "-l select=ranks=4-8:node_filter=model==pbs.same.and.ncpus.ge.32": {"gpu1[0]", "gpu1[1]"},
    }.items():
        job = site.qsub(f"{options} -l walltime=600")
        site.period()
        name, answer = site.run(f"pbs_rsub -W qmove={job}").split()
        assert (answer, site.job(job)["queue"]) == ("CONFIRMED", name.partition(".")[0])
        assert set(site.vnodes(job)) <= allowed
    assert cli("doctor")[0] == 0


@pytest.mark.pbs_live
def test_the_reservation_of_a_running_job_takes_jobs_with_other_filters(site):
    first = site.qsub("-l select=1:ncpus=4:node_filter=ncpus==24 -l walltime=600")
    site.wait(first, substate=42)
    queue = site.run(f"pbs_rsub --job {first}").partition(".")[0]
    site.server.expect(QUEUE, {"resources_max.nf_request": (UNSET, None)}, queue)
    site.server.delete(first, wait=True)
    plain, filtered = (site.qsub(f"-q {queue} -l walltime=60,select=1{more}") for more in ("", ":nfilter=ncpus.gt.16"))
    assert site.models(plain) == site.models(filtered) == {"has"}
    assert "nf_request" not in site.resources(plain)
