"""A scheduler that keeps trying an array which has gone."""

import pytest

from pbs_hooks.period.spinning import spun_on

START = "12/26/2026 21:28:22.181473;0040;pbs_sched;"
TRY = START + "Job;{0};Considering job to run\n" + START + "Job;{0};Failed to run: {1}\n"
GONE = TRY.format("7[].head", "Unknown Job Id (15001)")
SLOW = "import pbs, time\nif pbs.event().job.id.startswith({first!r}): time.sleep(0.2)\n"


@pytest.mark.parametrize(
    "tail, array",
    [
        (GONE * 20, "7[].head"),
        (GONE * 3, None),
        (GONE * 20 + f"{START}Req;;Leaving Scheduling Cycle\n" * 2, None),
        (GONE * 10 + TRY.format("8[].head", "Unknown Job Id (15001)") * 10, None),
        (TRY.format("7[].head", "PBS Error: a hook says no (15136)") * 20, None),
        ("", None),
    ],
    ids=["spinning", "a few tries", "over", "two arrays", "a hook's refusal", "empty"],
)
def test_only_a_log_that_ends_in_one_arrays_failures_counts(tail, array):
    assert spun_on(tail) == array


@pytest.mark.pbs_live
def test_a_plain_array_that_is_deleted_during_a_cycle_keeps_no_job_back(site):
    site.scheduling(False)
    array = site.qsub("-J 1-150")
    site.server.create_import_hook("slow", {"event": "runjob", "order": 2}, SLOW.format(first=array.partition("]")[0]))
    site.scheduling(True)
    site.wait(array, job_state="B")
    site.run(f"qdel -Wforce {array}", "root")
    assert site.vnodes(site.qsub(""))
    assert site.server.log_match(f"a scheduler kept trying {array}")
