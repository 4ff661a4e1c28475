"""`access` and `features`."""

import time

import pytest

from pbs_hooks.testkit import TEST_USER, TEST_USER1
from tests.site import at

NO_ACCESS = "this site lets only some users, groups or queues use filters and layout keys (access)."
FILTERED = "-h -l select=1:node_filter=ncpus.gt.16"
FORMS = {
    "same": ["select=2:nfilter=model==pbs.same", "select=2:nfilter=ncpus==pbs.highest", "nfilter=switch==pbs.distinct"],
    "else": ["select=1:nfilter=bigmem.else.pbs.any", "select=1,select2=2"],
    "ranks": ["select=ranks=8", "select=1:whole_node=true"],
}


def test_only_the_listed_users_and_queues_may(bare):
    bare.queue("trial")
    site = bare.install(access={"users": [TEST_USER1], "queues": ["trial"]})
    for options in (FILTERED, "-l select=1:mem_per_core=1gb", "-l node_filter=bigmem"):
        assert site.refusal(options) == f"{NO_ACCESS} Submit with -q trial, or ask the admin."
    plain = site.qsub("-h -l select=1")
    assert site.refused(f"qalter -l node_filter=bigmem {plain}").startswith(NO_ACCESS)
    reserve = f"pbs_rsub -R {at(time.time() + 3600)} -D 60 -l select=1:nfilter=bigmem"
    assert site.refused(reserve) == f"{NO_ACCESS} Ask the admin."
    jobs = [site.qsub(FILTERED, TEST_USER1), site.qsub(f"-q trial {FILTERED}")]
    assert all("nf_request" in site.resources(job) for job in jobs)


@pytest.mark.pbs_live
def test_a_group_may(bare):
    site = bare.install(access={"groups": [bare.run("id -gn", TEST_USER)]})
    assert site.refusal(FILTERED, TEST_USER1) == f"{NO_ACCESS} Ask the admin."
    assert "nf_request" in site.resources(site.qsub(FILTERED))


@pytest.mark.parametrize("feature", FORMS)
def test_a_feature_that_is_off_is_refused_with_its_new_forms(bare, feature):
    site = bare.install(features={feature: False})
    for name, forms in FORMS.items():
        for form in forms:
            done = site.server.shell(f"qsub -h -l {form} job.sh", TEST_USER)
            assert (bool(done.returncode), f"(features.{name})" in done.stderr) == (name == feature,) * 2, form


def test_queued_jobs_are_not_affected_by_a_change(site):
    job = site.qsub("-h -l select=2:ncpus=28:nfilter=model==pbs.same")
    site.install(access={"users": [TEST_USER1]}, features=dict.fromkeys(FORMS, False))
    site.run(f"qalter -l select=3:ncpus=28 {job}")
    assert "(features.else)" in site.refused(f"qalter -l node_filter=bigmem.else.pbs.any {job}")
    site.run(f"qrls {job}")
    assert site.vnodes(job) == ["bro1", "bro2", "bro3"]
