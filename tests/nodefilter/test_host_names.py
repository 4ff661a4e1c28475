"""A host is the same host under its short name, its full name and its MoM's name."""

import functools
import json

import pytest

from nodefilter import parse
from nodefilter.resolver import resolve
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.live_vnodes import LiveVnodes
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.state.cluster_text import cluster_text, read_cluster
from tests.site import SMALL

# Vnode: (host, Mom). The MoM of head serves c1 and c2 too.
VNODES = {
    "n1": ("n1", "n1.a.org"),
    "n2.a.org": ("n2.a.org", "n2.a.org"),
    "n2.b.org": ("n2.b.org", "n2.b.org"),
    "n3": ("n3", "n3-ib.a.org"),
    "n4": ("n4", "n4"),
    "g1": ("g1", "g1.a.org"),
    "g1[0]": ("g1", "g1.a.org"),
    "head": ("head", "head.a.org"),
    "c1": ("c1", "head.a.org"),
    "c2": ("c2", "head.a.org"),
    "10.0.0.1": ("10.0.0.1", "10.0.0.1"),
    "10.0.0.2": ("10.0.0.2", "10.0.0.2"),
}
NODES = {
    name: {"Mom": mom, "resources_available.host": host, "resources_available.ncpus": "4"}
    for name, (host, mom) in VNODES.items()
}
MATCHES = {
    "host==n1.a.org": "n1",
    "host==N1.A.ORG.": "n1",
    "host==n1.ib.a.org": "n1",
    "host==n1.b.org": "",
    "host==n2": "n2.a.org n2.b.org",
    "host==n2.b.org": "n2.b.org",
    "host==n3-ib": "n3",
    "host==n3-ib.a.org": "n3",
    "host==n3.a.org": "n3",
    "host==n4.a.org": "n4",
    "host==n4.elsewhere.org": "n4",
    "host==g1.a.org": "g1 g1[0]",
    "host==head.a.org": "head",
    "host==c1.a.org": "c1",
    "host==10.0.0.1": "10.0.0.1",
    "host==10.0.0.9": "",
    "host==10.0.*": "10.0.0.1 10.0.0.2",
    "host in [n1.a.org,n4.other.org,n3-ib]": "n1 n3 n4",
    "host==n[1-2]": "n1 n2.a.org n2.b.org",
    "host==n[1-2,4].a.org": "n1 n2.a.org n4",
    "host==n[1,4].other.org": "n1 n4",
    "host==c*.a.org": "c1 c2",
    "host==c1.*": "c1",
    "host==*-ib": "n3",
    "host==*.b.org": "n2.b.org",
    "host==*.other.org": "",
    "host>n1.a.org and host<=n2": "n2.a.org n2.b.org",
    "host>=n3-ib.a.org": "n3 n4",
    "vnode==n1.a.org": "n1",
    "vnode==n2": "n2.a.org n2.b.org",
    "vnode==n3-ib": "n3",
    "vnode==g1.a.org[0]": "g1[0]",
    "vnode==n[1,4].other.org": "n1 n4",
}


@pytest.fixture(scope="module")
def inventory():
    """As a hook has it, from the snapshot."""
    return read_cluster(cluster_text(cluster_of(NODES, ServerSettings()))).inventory


def by_the_guard(text, inventory, vnodes):
    (alternative,) = resolve(parse(text), inventory.schema)
    live = LiveVnodes(lambda name, resource: vnodes[name][0] if resource == "host" else name, inventory)
    return {name for name in vnodes if alternative.condition.holds(functools.partial(live.value, name))}


@pytest.mark.parametrize("text", MATCHES)
def test_the_index_and_the_guard_know_every_name(inventory, text):
    wanted = set(MATCHES[text].split())
    for each, names in ((text, wanted), (f"not {{{text}}}", VNODES.keys() - wanted)):
        assert set(inventory.match(parse(each))) == by_the_guard(each, inventory, VNODES) == names


@pytest.mark.parametrize("typed", ["n9", "n9.a.org", "n9.other.org"])
@pytest.mark.parametrize("host", ["n9", "n9.a.org"])
def test_the_guard_keeps_a_job_off_a_host_that_came_after_the_snapshot(inventory, typed, host):
    assert by_the_guard(f"host!={typed}", inventory, {"new": (host, host)}) == set()


@pytest.mark.parametrize(
    "text, plain",
    [
        ("host==n1.a.org", {"host": "n1"}),
        ("host==n3-ib", {"host": "n3"}),
        ("host==n2.b.org", {"host": "n2.b.org"}),
        ("vnode==g1.a.org[0]", {"vnode": "g1[0]"}),
        ("host==n2", {}),
    ],
)
def test_the_scheduler_gets_only_a_name_that_it_knows(cli, tmp_path, text, plain):
    (tmp_path / "nodes").write_text(json.dumps({"nodes": NODES}))
    answer = cli("check", "--nodes", tmp_path / "nodes", "--json", "--", "-l", f"select=1:node_filter={text}")[1]
    resources = json.loads(answer)["chunks"][0]["resources"]
    assert {key: value for key, value in resources.items() if key in ("host", "vnode")} == plain


def test_a_typo_is_found_under_a_full_name(cli):
    assert cli("check", "--example", "--", "-l", "node_filter=host!=san17.example.org")[1].startswith(
        "No: no vnode has host 'san17'. Did you mean 'san017'?"
    )


@pytest.mark.parametrize("names", ["san17|san017|old*", "old*|san17|san017"])
def test_one_who_lists_both_spellings_has_made_no_typo_wherever_a_pattern_stands(cli, names):
    assert cli("check", "--example", "--", "-l", f"node_filter=host!={names}")[0] == 0


def test_a_job_keeps_off_hosts_that_it_names_in_full(site):
    job = site.qsub("-l select=1:ncpus=1:model=san -l 'node_filter=host!=san1.example.org|san[2].example.org'")
    assert site.vnodes(job) == ["san3"]
    assert site.vnodes(site.qsub("-l node_filter=host==has2.example.org")) == ["has2"]


def test_the_guard_refuses_an_operator_a_host_that_is_named_in_full(site):
    site.scheduling(False)
    job = site.qsub("-l select=1:ncpus=1 -l node_filter=host!=san1.example.org")
    site.period()
    assert "san1 does not match the filter" in site.refused(f"qrun -H '(san1:ncpus=1)' {job}", "root")


@pytest.mark.pbs_live
def test_each_mom_s_name_stands_for_its_host(site):
    listed = json.loads(site.run("pbsnodes -av -F json"))["nodes"]
    moms = {name: each["Mom"] for name, each in listed.items() if name not in SMALL}
    assert len(moms) == len(site.server.hostnames)
    for vnode in moms:
        site.change(vnode, ncpus=1)
    site.period()
    jobs = {vnode: site.qsub(f"-l select=1:ncpus=1:node_filter=host=={mom}") for vnode, mom in moms.items()}
    assert {vnode: site.vnodes(job) for vnode, job in jobs.items()} == {vnode: [vnode] for vnode in moms}
