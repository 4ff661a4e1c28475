"""Jobs whose layout depends on their other chunks start on a server, also after they have had to wait."""

import pytest

SAN = ("san1", "san2", "san3")


@pytest.mark.parametrize("has_to_wait", [False, True])
@pytest.mark.parametrize(
    "select, place, ranks",
    [
        ("3:ncpus=10+ranks=14", "free", 17),
        pytest.param("ranks=14+3:ncpus=10", "free", 17, marks=pytest.mark.core),
        ("ranks=32+1:ncpus=16:host=san1", "free", 33),
        ("1:ncpus=4+ranks=40", "excl", 41),
        ("ranks=5:ranks_per_node=2:mem_per_core=2gb", "free", 5),
    ],
)
def test_a_job_that_needs_all_three_hosts_starts(site, select, place, ranks, has_to_wait):
    other = site.fill(*SAN) if has_to_wait else None
    job = site.qsub(f"-l select={select} -l place={place} -l node_filter=model==san")
    if other:
        site.period(2)
        site.run(f"qdel {other}")
    placed = site.ranks(job)
    assert (sorted(placed), sum(placed.values())) == (list(SAN), ranks)


def test_a_job_that_the_server_holds_back_gets_a_no_until_it_is_let_go(bare, cli):
    bare.qmgr("create resource scratch_fs type=boolean", "set server resources_available.scratch_fs = False")
    bare.server.add_sched_resource("scratch_fs")
    site = bare.install()
    options = "-l scratch_fs=True -l node_filter=model==san"
    refusal = "job cannot start while the server has resources_available.scratch_fs = False"
    assert cli("check", "--", *options.split())[1].startswith(f"No: the {refusal}")
    assert refusal in site.refusal(f"{options} -l node_filter_check=ever")
    job = site.qsub(f"-h {options}")
    assert refusal in cli("why", job)[1]
    site.run(f"qrls {job}")
    # The stand-in's scheduler does not compare the server's booleans.
    if site.is_live:
        site.until(lambda: "Can Never Run" in site.job(job).get("comment", ""), True)
    site.qmgr("set server resources_available.scratch_fs = True", "set server scheduling = True")
    assert site.models(job) == {"san"}
