"""`check`, qsub and a job's comment say the same of a job."""

import collections
import json

import pytest

from placement import Inventory
from placement.capacity.cluster import Cluster
from placement.capacity.load import Load
from placement.explain.unplaced import why_unplaced
from placement.planner.chunks import read_specs, unbound
from placement.planner.context import Context
from placement.request.request import Request


@pytest.mark.parametrize(
    "select, models",
    [
        ("305:ncpus=18:node_filter=model==pbs.same", {"ivy": 310}),
        ("200:ncpus=18:node_filter=model==pbs.same", {"ivy": 310, "has": 210}),
        ("2:whole_node=true:node_filter=model==bro|rom", None),
    ],
)
def test_a_chunk_lists_only_the_vnodes_that_it_may_be_placed_on(cli, select, models):
    data = json.loads(cli("check", "--example", "--json", "--", "-l", f"select={select}", "-l", "place=scatter")[1])
    found = collections.Counter(name[:3] for name in data["chunks"][0]["vnodes"])
    assert found == models if models else set(found) == {"bro"}


def test_a_whole_node_lists_no_host_of_another_shape(cli, tmp_path):
    listing = "".join(
        f"{name}\n  state = free\n  resources_available.ncpus = {ncpus}\n  resources_available.ngpus = {gpus}\n\n"
        for name, ncpus, gpus in (("plain", 8, 0), ("gpu", 16, 2))
    )
    (tmp_path / "nodes.txt").write_text(listing)
    out = cli("check", "--nodes", tmp_path / "nodes.txt", "--json", "--", "-l", "select=1:whole_node=true")[1]
    assert json.loads(out)["chunks"][0]["vnodes"] == ["plain"]


@pytest.mark.core
def test_qsub_refuses_a_plain_job_that_its_queues_filter_leaves_no_vnode(site, cli):
    site.qmgr("set server resources_default.node_filter = model!=san")
    site.period()
    options = "-l select=1:ncpus=4:model=san"
    status, out, _ = cli("check", "--", *options.split())
    assert (status, out.splitlines()[0]) == (1, "No: " + site.refusal(options).splitlines()[0])
    # PBS itself lets a plain job wait that is too large with or without the filter.
    assert site.qsub("-l select=1:ncpus=999")
    assert site.models(site.qsub("-l select=1:ncpus=4:model=has")) == {"has"}


def test_the_servers_filter_refuses_a_plain_job_in_a_routing_queue_too(site):
    site.queue("router", queue_type="route", route_destinations="workq")
    site.qmgr("set server resources_default.node_filter = model!=san")
    site.period()
    assert site.refusal("-q router -l select=1:model=san").startswith("the job can never run")
    site.qmgr("set queue workq resources_default.node_filter = model==has")
    site.period()
    assert site.qsub("-q router -l select=1:model=san")


def test_where_nodefilter_is_not_installed_a_filter_gets_a_no(bare, cli):
    options = "-l select=1:node_filter=model==has"
    assert bare.server.shell(f"qsub {options} job.sh").returncode
    status, out, _ = cli("check", "--", *options.split())
    assert (status, out.splitlines()[:3]) == (
        1,
        [
            "No: nodefilter is not installed on this server, so qsub would refuse a filter or a layout key.",
            "Once it is, the answer will be:",
            "Yes: the job can run in the queue workq, and there is room now.",
        ],
    )
    assert cli("check", "--", "-l", "select=1:model=has")[0] == 0


@pytest.mark.parametrize(
    "setting, asked, whose",
    [
        ("server resources_available.scratch_fs = False", "scratch_fs=True", "the server"),
        ("server resources_available.scratch_fs = True", "scratch_fs=true", None),
        ("server resources_available.scratch_fs = False", "walltime=10", None),
        ("queue workq resources_available.mode = day", "mode=night", "the queue workq"),
        ("queue workq resources_available.mode = day", "mode=day", None),
    ],
)
def test_a_job_that_the_site_holds_back_by_a_value_has_no_room(cli, tmp_path, setting, asked, whose):
    (tmp_path / "nodes.txt").write_text("n1\n     state = free\n     resources_available.ncpus = 8\n")
    (tmp_path / "server.txt").write_text(
        "create resource scratch_fs\nset resource scratch_fs type = boolean\n"
        "create resource mode\nset resource mode type = string\n"
        "create queue workq\nset queue workq enabled = True\nset queue workq started = True\n"
        f"set server default_queue = workq\nset {setting}\n"
    )
    source = ["--nodes", tmp_path / "nodes.txt", "--resources", tmp_path / "server.txt"]
    status, out, _ = cli("check", *source, "--", "-l", asked)
    value = setting[setting.index("resources_available") :]
    held_back = f"No: the job cannot start while {whose} has {value}, as it asks for {asked}."
    room = "Yes: the job can run in the queue workq, and there is room now."
    assert (status, out.splitlines()[0]) == ((1, held_back) if whose else (0, room))


@pytest.mark.parametrize(
    "select, is_to_blame",
    [("1:model=bro+1:model=san", False), ("1:ncpus=8+1:ncpus=4", False), ("1:ncpus=4+1:ncpus=8", True)],
)
def test_a_comment_blames_the_order_of_chunks_only_if_it_is_in_the_way(select, is_to_blame):
    cluster = Cluster(Inventory.from_mapping({"a": {"ncpus": 8, "model": "bro"}, "b": {"ncpus": 4, "model": "san"}}))
    context = Context.of(cluster, cluster.any_queue, "", Load.empty(cluster.inventory))
    request = Request(select)
    specs = read_specs(request.chunks(), request.chunk_filters(), cluster, cluster.any_queue)
    assert ("fills chunks in their order" in (why_unplaced(unbound(specs), specs, context) or "")) == is_to_blame


@pytest.mark.parametrize("operator, status", [("ge", 1), ("eq", 1), ("le", 0)])
@pytest.mark.parametrize("name, unit", [("mem", "*1gb"), ("mem_per_core", "*1gb"), ("ncpus", ""), ("ghz", "")])
def test_a_product_that_is_too_large_for_a_float_gets_an_answer(cli, name, unit, operator, status):
    text = f"node_filter={name}.{operator}.1e99*1e99*1e99*1e99{unit}"
    assert cli("check", "--example", "--", "-l", text)[::2] == (status, "")
