"""`show`, and how `why` explains PBS's comment."""

import pytest

from pbs_hooks.check.why import despite_never
from pbs_hooks.testkit import MGR_CMD_SET, SERVER

REQUESTS = [
    """-l 'select=1:node_filter="mem>=512gb or model in [bro,san]"+2:ncpus=4' -l place=scatter -l walltime=01:00:00""",
    "-l select=2:ncpus=16:node_filter=model==pbs.same -l place=scatter:excl",
    "-l select=2:ncpus=16:node_filter=model==pbs.same",
    """-l select=ranks=8-16 -l node_filter_wait=00:10:00 -l 'node_filter="(model==bro or bigmem) and ncpus>1"'""",
    "-l ncpus=4 -l node_filter=model==has",
    "-l select=99:ncpus=28 -l walltime=01:00:00 -l select2=2:nfilter=model==has -l walltime2=02:00:00",
    "-l select=2:ncpus=4",
]


@pytest.mark.parametrize("options", REQUESTS)
def test_show_prints_the_options_as_they_were_given(site, cli, options):
    job = site.qsub(f"-h {options}")
    assert cli("show", job)[:2] == (0, options + "\n")


def test_show_of_a_running_and_a_finished_job(site, cli):
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    options = "-l select=3:ncpus=28:node_filter=model==pbs.same"
    job = site.qsub(options)
    site.vnodes(job)
    shown = cli("show", job)
    assert (*shown[:2], shown[2].splitlines()[0]) == (0, options + "\n", "Chosen: model=bro")
    site.run(f"qdel {job}")
    site.until(lambda: cli("why", job)[1], f"{job} does not wait: it is finished.\n")
    assert cli("show", job) == shown
    assert cli("show", "99999")[0] == 2


def test_why_translates_our_resources_and_explains_a_never_that_it_doubts(site, cli):
    site.scheduling(False)
    job = site.qsub("-l select=1:node_filter=ncpus.gt.16")
    site.run(f"qalter -W 'comment=Can Never Run: Insufficient amount of resource: nf_set' {job}", "root")
    lines = cli("why", job)[1].splitlines()
    said = lines.index("PBS says: Can Never Run: Insufficient amount of resource: nf_set")
    assert lines[said + 1 : said + 4] == [
        "nf_set is how nodefilter says which vnodes the job may use. So too few of those are free.",
        *despite_never("Can Never Run"),
        "The job can run in the queue workq, and there is room now.",
    ]
