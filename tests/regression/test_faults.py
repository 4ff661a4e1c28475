"""When we are broken, plain jobs go through untouched and filtered jobs get a clear refusal."""

import pytest

from pbs_hooks.testkit.objects import Rejected

SNAPSHOT = (
    "nodefilter: the snapshot of the vnodes is missing or damaged. Try again in a minute. "
    "If this goes on, ask the admin to check the hook nodefilter_periodic."
)


def snapshot(server):
    return server.home / "server_priv" / "nodefilter" / "snapshot"


def delete_snapshot(server):
    snapshot(server).unlink()
    return SNAPSHOT


def truncate_snapshot(server):
    snapshot(server).write_text(snapshot(server).read_text()[:-40])
    return SNAPSHOT


def break_config(server):
    for name in server.hooks:
        server.hook_file(name, ".CF").write_text('{"no_match": "maybe"}')
    return (
        "nodefilter: the site's config is broken, so no filter can be accepted. "
        'Tell the admin: no_match must be "reject" or "queue".'
    )


def break_code(server):
    for name in server.hooks:
        path = server.hook_file(name, ".PY")
        path.write_text(
            path.read_text()
            .replace("import lark\n", "import lurk\n")
            .replace("(pbs, '_nodefilter_", "(pbs, '_nodefilter_x")
        )
    return "nodefilter: an internal error keeps filters from working. Ask the admin to look in the server's log."


@pytest.mark.parametrize("fault", [delete_snapshot, truncate_snapshot, break_config, break_code])
def test_plain_jobs_run_and_filtered_jobs_are_refused(server, fault):
    message = fault(server)
    plain = server.qsub("-l select=2:ncpus=1")
    server.alter(plain, {"select": "1:ncpus=2"})
    server.cycle()
    assert (plain.resources, plain.vnodes) == ({"select": "1:ncpus=2"}, ["san1"])
    for line in ("-l node_filter=bigmem", "-l select=1+1:NFILTER=bigmem"):
        with pytest.raises(Rejected) as caught:
            server.qsub(line)
        assert str(caught.value) == message


@pytest.mark.parametrize("fault", [delete_snapshot, break_code])
def test_a_queued_job_does_not_start_unchecked(server, fault):
    job = server.qsub("-l node_filter=bigmem")
    message = fault(server)
    server.cycle()
    assert (job.state, job.comment) == ("Q", f"Not Running: PBS Error: {message}")


def test_a_broken_config_does_not_stop_queued_jobs(server):
    job = server.qsub("-l node_filter=ncpus==28")
    break_config(server)
    server.period()
    server.cycle()
    assert job.vnodes == ["bro1"]


def test_the_next_period_mends_the_snapshot(server):
    truncate_snapshot(server)
    server.period()
    assert server.qsub("-l node_filter=bigmem").state == "Q"


def test_a_failure_of_our_code_is_logged_on_one_line(server):
    break_code(server)
    server.period()
    assert "No module named" in server.log[0] and "\n" not in server.log[0]
