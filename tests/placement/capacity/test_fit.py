import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.capacity.cluster import Cluster
from placement.capacity.fit import Budget, GaveUp
from placement.capacity.queues import Queue
from tests.brute_force import can_place


def verdict(cluster, select, place="free"):
    return dry_run(shlex.split(f"-l 'select={select}' -l place={place}"), "", Site.idle(cluster, Config()))


@pytest.mark.parametrize(
    "select, place, runs",
    [
        ("330:ncpus=16:node_filter=model==bro|has", "scatter", True),
        ("331:ncpus=16:node_filter=model==bro|has", "scatter", False),
        ("660:ncpus=12:node_filter=model==bro|has", "free", True),
        ("661:ncpus=12:node_filter=model==bro|has", "excl", False),
        ("4:node_filter=mem>=512gb+5:node_filter=bigmem", "scatter", False),
        ("2:node_filter=mem>=512gb.and.model==has+6:node_filter=bigmem", "scatter", True),
        ("2:node_filter=mem>=512gb.and.model==has+7:node_filter=bigmem", "scatter:excl", False),
        ("3:mem=300gb:node_filter=bigmem+1:mem=400gb:node_filter=model!=rom", "free", True),
        ("3:mem=300gb:node_filter=bigmem+2:mem=400gb:node_filter=model!=rom", "free", False),
        ("4:ncpus=64:ngpus=4:node_filter=ngpus>0", "free", True),
        ("1:ncpus=65:node_filter=ngpus>0", "free", False),
        ("1:ncpus=33:node_filter=vnode==gpu01[0]|gpu02[1]", "free", False),
        ("8:node_filter=ngpus>0", "vscatter", True),
        ("9:node_filter=ngpus>0", "vscatter", False),
        ("5:node_filter=ngpus>0", "scatter", False),
        ("1:ncpus=20:node_filter=bigmem+1:ncpus=8", "pack", True),
        ("1:ncpus=20:node_filter=bigmem+1:ncpus=9", "pack", False),
        ("1:model=san:node_filter=ncpus>16", "free", False),
        ("200:ncpus=28:node_filter=ncpus>16", "group=model", False),
        ("600:node_filter=ncpus>16", "scatter:group=model", True),
    ],
)
def test_on_the_example_cluster(example, select, place, runs):
    assert verdict(example, select, place).accepted == runs


def test_a_resource_that_the_scheduler_ignores_refuses_nothing(example):
    cluster = Cluster(example.inventory, scheduled={"ncpus", "nf_set"})
    assert verdict(cluster, "999:model=rom:mem=9tb:node_filter=ncpus>16").accepted


def test_a_queue_that_gives_no_cores_by_default_is_allowed_for(example):
    select = "300:node_filter=bigmem"
    assert not verdict(example, select).accepted
    assert verdict(Cluster(example.inventory, queues={"q": Queue(0, {"ncpus": "0"})}), select).accepted


def test_giving_up_accepts(example, monkeypatch):
    def spend(self, steps=1):
        raise GaveUp

    monkeypatch.setattr(Budget, "spend", spend)
    assert verdict(example, "9999:node_filter=bigmem").accepted


def test_costly_patterns_are_refused_before_they_are_matched(example):
    patterns = "|".join(f"*{n}*" for n in range(300))
    assert verdict(example, f"1:node_filter=host=={patterns}").message == (
        "the patterns and ratios would take more than the 200,000 steps that a job may use. Use fewer."
    )


vnode = st.fixed_dictionaries(
    {
        "host": st.sampled_from("abc"),
        "ncpus": st.integers(0, 6),
        "mem": st.integers(0, 6),
        "model": st.sampled_from("xyz"),
    }
)
spec = st.tuples(st.integers(1, 2), st.sets(st.sampled_from("xyz"), min_size=1), st.integers(1, 4), st.integers(0, 4))


@given(
    st.lists(vnode, min_size=1, max_size=6),
    st.lists(spec, min_size=1, max_size=3),
    st.sampled_from(["free", "pack", "scatter", "vscatter"]),
)
def test_only_the_impossible_is_refused(rows, specs, place):
    vnodes = {f"v{n}": row for n, row in enumerate(rows)}
    cluster = Cluster(Inventory.from_mapping({name: {**row, "mem": f"{row['mem']}gb"} for name, row in vnodes.items()}))
    select = "+".join(f"{n}:ncpus={c}:mem={m}gb:node_filter=model=={'|'.join(sorted(ok))}" for n, ok, c, m in specs)
    allowed = [
        ({name for name, row in vnodes.items() if row["model"] in ok}, c, m) for n, ok, c, m in specs for _ in range(n)
    ]
    possible, accepted = can_place(vnodes, allowed, place), verdict(cluster, select, place).accepted
    assert accepted or not possible
    if place == "scatter" or (len(specs) == 1 and place != "vscatter"):
        assert accepted == possible


def test_a_job_wide_filter_counts_once_for_each_different_chunk_filter(example):
    arguments = ["-l", "select=" + "+".join(f"1:nfilter=host!=n{n}" for n in range(100))]
    refusal = dry_run([*arguments, "-l", "nfilter=host!=" + "x" * 700], "", Site.idle(example, Config())).message
    assert refusal.startswith("the job-wide filter, counted once for each different filter of a chunk, may have at")
