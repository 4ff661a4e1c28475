"""The planner's choices, on the example cluster and against brute force on small ones."""

import itertools
import shlex
from unittest import mock

import attr
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.config import Config, LayoutRules
from pbs_hooks.job.stored import ChunkChoice, StoredPlan
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.capacity.cluster import Cluster
from placement.request.terms import without_terms
from tests.brute_force import can_place


def verdict(cluster, select, place="free", more="", load=None, **config):
    arguments = shlex.split(f"-l 'select={select}' -l place={place} {more}")
    site = Site.idle(cluster, Config(**config))
    # As where group= cannot say the choices, so that the planner makes them all.
    with mock.patch("pbs_hooks.job.decide.leave_open", return_value=None):
        return dry_run(arguments, "", attr.evolve(site, load=load or site.load))


def shown(result):
    """Each chunk without its terms, and the models that it may be placed on."""
    assert result.accepted, result.message
    return [
        (str(without_terms(chunk)), " ".join(sorted({name[:3] for name in vnodes}))) for chunk, vnodes in result.chunks
    ]


def busy(*models):
    nodes = example_nodes()
    for name, attributes in nodes.items():
        if name.startswith(models):
            attributes.update({"state": "job-busy", "resources_assigned.ncpus": "16"})
    cluster = cluster_of(nodes, example_settings())
    return cluster, load_with(nodes, cluster)


@pytest.mark.parametrize(
    "select, same",
    [
        ("4:ncpus=16:nfilter=model==pbs.same", {"model": "san"}),
        ("4:ncpus=17:nfilter=model==pbs.same", {"model": "ivy"}),
        ("1:nfilter=model==pbs.same.and.bigmem+200:nfilter=model==pbs.same", {"model": "has"}),
        ("200:nfilter=model==pbs.same+200:model=san", {"model": "ivy"}),
        ("300:nfilter=model==pbs.same.a+300:nfilter=model==pbs.same.b", {"model.a": "san", "model.b": "ivy"}),
        ("60:ncpus=28:nfilter=model==pbs.same.and.switch==pbs.same", {"model": "bro", "switch": "sw14"}),
        ("320:nfilter=mem==pbs.same", {"mem": "128gb"}),
        ("2:nfilter=gpu_model==pbs.same", {"gpu_model": "v100"}),
        ("330:ncpus=24:nfilter=features==pbs.same", {"features": "avx"}),
    ],
)
def test_the_plainest_value_on_which_all_chunks_fit_is_chosen(example, select, same):
    assert verdict(example, select, "scatter").same == same


@pytest.mark.parametrize(
    "select",
    [
        "311:nfilter=model==pbs.same",
        "1:nfilter=model==pbs.same.and.bigmem+210:nfilter=model==pbs.same",
        "300:nfilter=model==pbs.same+20:model=san+20:model=ivy",
        "3:nfilter=gpu_model==pbs.same",
        "211:nfilter=model==bro else model==has",
    ],
)
def test_a_job_that_fits_only_by_mixing_is_refused(example, select):
    result = verdict(example, select, "scatter")
    assert not result.accepted and result.message.startswith("the job can never run")


def test_what_can_start_now_is_preferred():
    cluster, load = busy("san", "ivy")
    assert verdict(cluster, "4:nfilter=model==pbs.same", load=load).same == {"model": "has"}


@pytest.mark.parametrize(
    "taken, more, model",
    [
        ((), "", "bro"),
        (("bro",), "", "has"),
        (("bro", "has"), "", "bro"),
        (("bro",), "-l node_filter_wait=1:00", "bro"),
    ],
)
def test_the_first_alternative_that_can_start_is_taken(taken, more, model):
    cluster, load = busy(*taken)
    result = verdict(cluster, "2:nfilter=model==bro else model==has", more=more, load=load)
    assert shown(result) == [(f"2:model={model}", model)]


def test_holding_out_skips_an_alternative_that_could_never_run(example):
    result = verdict(example, "150:nfilter=model==bro else model==has", "scatter", "-l node_filter_wait=1:00:00")
    assert shown(result) == [("150:model=has", "has")]


def test_a_job_wide_else_moves_the_whole_job(example):
    result = verdict(example, "100+100", "scatter", """-l 'node_filter="model==bro else model==has"'""")
    assert shown(result) == [("100:model=has", "has")] * 2


@pytest.mark.parametrize(
    "select, rewritten",
    [
        ("2:mpiprocs=4:mem_per_rank=1.5gb", "2:mpiprocs=4:ncpus=4:ompthreads=1:mem=6gb"),
        ("2:ncpus=3:mem_per_core=0.5gb", "2:ncpus=3:mem=1536mb"),
        ("2:gigs_per_core=2gb", "2:ncpus=1:mem=2gb"),
        ("1:mpiprocs=2:ompthreads=4:mem_per_core=1gb", "1:mpiprocs=2:ompthreads=4:ncpus=8:mem=8gb"),
        ("1:ncpus=16:mpiprocs=4:nfilter=ncpus>0", "1:ncpus=16:mpiprocs=4:ompthreads=4"),
        ("1:ncpus=2:mpiprocs=4:nfilter=ncpus>0", "1:ncpus=2:mpiprocs=4:ompthreads=1"),
        ("1:mpiprocs=2:mem=4gb:mem_per_rank=2gb", "1:mpiprocs=2:mem=4gb:ncpus=2:ompthreads=1"),
        ("ranks=4-12", "1:ncpus=12:mpiprocs=12:ompthreads=1"),
        ("ranks=1600", "57:ncpus=28:mpiprocs=28:ompthreads=1+1:ncpus=4:mpiprocs=4:ompthreads=1"),
        (
            "ranks=50:model=has:mem_per_rank=8gb:nfilter=!bigmem",
            "3:model=has:ncpus=16:mpiprocs=16:ompthreads=1:mem=128gb:bigmem=False"
            "+1:model=has:ncpus=2:mpiprocs=2:ompthreads=1:mem=16gb:bigmem=False",
        ),
        ("ranks=12:ompthreads=4:model=san", "3:model=san:ncpus=16:mpiprocs=4:ompthreads=4"),
    ],
)
def test_layouts(example, select, rewritten):
    assert "+".join(chunk for chunk, _ in shown(verdict(example, select))) == rewritten


def test_shapes_are_mixed_only_when_no_one_shape_holds_the_ranks(example):
    assert {models for _, models in shown(verdict(example, "ranks=6200"))} == {"ivy"}
    mixed = verdict(example, "ranks=6201")
    assert len({models for _, models in shown(mixed)}) > 1
    assert sum(chunk.count * int(chunk.get("mpiprocs")) for chunk, _ in mixed.chunks) == 6201


def test_no_two_chunks_under_a_ceiling_fit_on_one_host(example):
    select = "ranks=8:ranks_per_node=4:model=san"
    assert shown(verdict(example, select))[0][0] == "2:model=san:ncpus=9:mpiprocs=4:ompthreads=1"
    assert shown(verdict(example, select, "scatter"))[0][0] == "2:model=san:ncpus=4:mpiprocs=4:ompthreads=1"


@pytest.mark.parametrize(
    "select, message",
    [
        ("1:mpiprocs=2:mem=3gb:mem_per_rank=2gb", "mem=3gb contradicts mem_per_rank, which gives 4gb. Keep one."),
        (
            "1:ncpus=4:mpiprocs=2:mem_per_rank=2gb:mem_per_core=2gb",
            "mem_per_rank gives 4gb but mem_per_core gives 8gb. Keep one.",
        ),
        (
            "2:ranks=16",
            "ranks= works out the number of chunks, so it takes no count. Remove the count, or use mpiprocs=.",
        ),
        ("ranks=16:ncpus=4", "ranks= works out ncpus for each node. Remove ncpus, or use ompthreads=."),
        ("ranks=12-4", "ranks=12-4 is not a number from 1 up or a range. Write ranks=16 or ranks=4-12."),
        ("1:ranks_per_node=4", "ranks_per_node is a ceiling for ranks=. Add ranks=, or write mpiprocs= in its place."),
        ("1:mem_per_rank=2", "mem_per_rank=2 is not a size with its unit. Write it like mem_per_rank=2gb."),
        ("1+ranks=2:ranks=3", "chunk 2: a layout key is given twice. Keep one."),
    ],
)
def test_a_contradiction_is_rejected_with_the_reason(example, select, message):
    assert verdict(example, select).message == message


def test_a_site_can_reject_or_correct_oversubscription(example):
    select = "1:ncpus=4:mpiprocs=4:ompthreads=2"
    assert verdict(example, select, layout=LayoutRules(False, "reject")).select == select
    assert verdict(example, select, layout=LayoutRules(True, "correct")).select == "1:mpiprocs=4:ompthreads=2:ncpus=8"
    assert verdict(example, select, layout=LayoutRules(True, "reject")).message == (
        "mpiprocs x ompthreads is 8, more than ncpus=4. Ask for ncpus=8, or leave it out."
    )


def test_giving_up_is_not_reported_as_impossible(example):
    select = "+".join(f"40:nfilter=switch==pbs.same.g{n}" for n in range(16))
    assert verdict(example, select, "scatter").message == (
        "the search for vnodes gave up at its limit of 40,000 steps. The job may be possible. "
        "Use fewer pbs.same, else or ranks."
    )


def test_version_1_of_the_stored_binding_stays_readable():
    stored = "v=1/since=7/was=0a1b2c3d/chunk=1/else=2.0/is.model=a%2Fb/chunk=1/chunk=2/is.host_ncpus=28"
    chosen = (ChunkChoice(0, (1, -1), (("model", "a/b"),)), ChunkChoice(0), ChunkChoice(1, (), (("host_ncpus", "28"),)))
    assert StoredPlan.decode(stored) == StoredPlan(chosen, 7, "0a1b2c3d")
    assert StoredPlan(chosen, 7, "0a1b2c3d").encode() == stored


hosts = st.lists(
    st.fixed_dictionaries(
        {
            "ncpus": st.integers(1, 6),
            "mem": st.integers(1, 8),
            "model": st.sampled_from("xyz"),
            "rack": st.sampled_from("pq"),
        }
    ),
    min_size=1,
    max_size=4,
)
# An alternative: the models that it allows, and what must be the same.
alternative = st.tuples(
    st.sets(st.sampled_from("xyz"), min_size=1),
    st.sets(st.sampled_from(["model==pbs.same", "rack==pbs.same", "rack==pbs.same.a"]), max_size=2),
)
specs = st.lists(
    st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(0, 3), st.lists(alternative, min_size=1, max_size=2)),
    min_size=1,
    max_size=3,
).filter(lambda found: sum(spec[0] for spec in found) <= 4)


def small(rows):
    vnodes = {f"v{n}": {**row, "host": f"v{n}"} for n, row in enumerate(rows)}
    sized = {name: {**row, "mem": f"{row['mem']}gb"} for name, row in vnodes.items()}
    return vnodes, Cluster(Inventory.from_mapping(sized))


def as_filter(alternatives):
    texts = (" and ".join([f"model=={'|'.join(sorted(models))}", *sorted(same)]) for models, same in alternatives)
    return " else ".join(texts)


def bindings(vnodes, chunks):
    """For every way to choose, the vnodes that each specification may use."""
    for picks in itertools.product(*(alternatives for *_, alternatives in chunks)):
        names = sorted({same for _, sames in picks for same in sames})
        for values in itertools.product(*("xyz" if name.startswith("model") else "pq" for name in names)):
            bound = dict(zip(names, values))
            yield [
                {
                    name
                    for name, row in vnodes.items()
                    if row["model"] in models and all(row[same.partition("=")[0]] == bound[same] for same in sames)
                }
                for models, sames in picks
            ]


@given(hosts, specs, st.sampled_from(["free", "scatter", "pack"]))
def test_only_the_impossible_is_refused_and_every_binding_satisfies_its_request(rows, chunks, place):
    vnodes, cluster = small(rows)
    select = "+".join(f"{n}:ncpus={c}:mem={m}gb:nfilter={as_filter(each)}" for n, c, m, each in chunks)

    def fits(allowed):
        return can_place(vnodes, [(ok, c, m) for ok, (n, c, m, _) in zip(allowed, chunks) for _ in range(n)], place)

    result = verdict(cluster, select, place)
    assert result.accepted or not any(map(fits, bindings(vnodes, chunks)))
    if result.accepted:
        planned = [set(names) for _, names in result.chunks]
        # With place=free, chunks that pass for each resource alone may still not pack.
        assert fits(planned) or (place == "free" and len(chunks) > 1)
        assert any(all(map(set.issubset, planned, allowed)) for allowed in bindings(vnodes, chunks))


@given(
    hosts,
    st.tuples(st.integers(1, 10), st.integers(0, 3), st.integers(1, 6), st.integers(1, 2), st.integers(0, 2)),
    st.booleans(),
    st.sampled_from(["free", "scatter", "pack"]),
)
def test_ranks_are_laid_out_exactly_whenever_they_can_be(rows, numbers, same, place):
    least, spread, ceiling, threads, memory = numbers
    vnodes, cluster = small(rows)
    select = f"ranks={least}-{least + spread}:ranks_per_node={ceiling}:ompthreads={threads}"
    select += f":mem_per_rank={memory}gb" * bool(memory) + ":nfilter=model==pbs.same" * same
    pools = [[row for row in rows if row["model"] == model] for model in "xyz"] if same else [rows]
    holds = [[min(ceiling, r["ncpus"] // threads, r["mem"] // memory if memory else 99) for r in p] for p in pools if p]
    result = verdict(cluster, select, place)
    assert result.accepted == (max(map(max if place == "pack" else sum, holds)) >= least)
    if result.accepted:
        each = [(chunk, set(names)) for chunk, names in result.chunks for _ in range(chunk.count)]
        ranks = [int(chunk.get("mpiprocs")) for chunk, _ in each]
        assert least <= sum(ranks) <= least + spread and max(ranks) <= ceiling
        assert all(int(chunk.get("ncpus")) >= n * threads for (chunk, _), n in zip(each, ranks))
        assert [chunk.get("mem") for chunk, _ in each] == [f"{n * memory}gb" if memory else None for n in ranks]
        assert can_place(vnodes, [(ok, int(c.get("ncpus")), n * memory) for (c, ok), n in zip(each, ranks)], place)
        assert not same or len({vnodes[name]["model"] for _, names in each for name in names}) == 1
