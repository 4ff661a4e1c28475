"""pbs.highest, pbs.atmost, pbs.distinct, != pbs.same, whole nodes, counts of ranks and whole alternatives."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

import benchmarks.clusters
import nodefilter
from nodefilter.values import read_size
from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.state.site import Site
from tests.brute_force import can_place
from tests.placement.planner.test_planner import busy, hosts, shown, small, verdict


@pytest.mark.parametrize(
    "taken, text, more, same",
    [
        ((), "ncpus==pbs.highest", "", {"ncpus": "32"}),
        (("gpu",), "ncpus==pbs.highest", "", {"ncpus": "28"}),
        (("gpu",), "ncpus==pbs.highest", "-l node_filter_wait=1:00", {"ncpus": "32"}),
        (("san",), "mem==pbs.lowest.a", "", {"mem.a": "64gb"}),
        ((), "model==pbs.lowest", "", {"model": "bro"}),
    ],
)
def test_the_best_value_that_can_start_is_taken(taken, text, more, same):
    cluster, load = busy(*taken)
    assert verdict(cluster, f"2:ncpus=16:nfilter={text}", more=more, load=load).same == same


@pytest.mark.parametrize(
    "select, rewritten",
    [
        ("10:whole_node=true:nfilter=model==pbs.same", "10:ncpus=16:mem=32gb:mpiprocs=16:ompthreads=1:model=san"),
        ("2:whole_node=true:ompthreads=4:model=bro", "2:ompthreads=4:model=bro:ncpus=28:mem=128gb:mpiprocs=7"),
        ("2:whole_node=true:mpiprocs=2:nfilter=ngpus>0", "2:mpiprocs=2:ncpus=64:ngpus=4:mem=512gb:ompthreads=32"),
        ("2:whole_node=false:ncpus=3", "2:ncpus=3"),
        ("ranks=256|512|1024:model=san", "64:model=san:ncpus=16:mpiprocs=16:ompthreads=1"),
        ("ranks=4800|160|6000:model=san", "300:model=san:ncpus=16:mpiprocs=16:ompthreads=1"),
        ("1:nfilter=model==none.else.model==has", "1:model=has"),
        ("1:nfilter=model==none else pbs.any", "1"),
    ],
)
def test_rewriting(example, select, rewritten):
    assert "+".join(chunk for chunk, _ in shown(verdict(example, select))) == rewritten


def test_whole_nodes_mix_shapes_only_if_they_must(example):
    memory = [
        (chunk.count, round(read_size(chunk.get("mem")) / 2**30))
        for chunk, _ in verdict(example, "209:whole_node=true:model=has").chunks
    ]
    assert memory == [(206, 128), (2, 256), (1, 512)]


@pytest.mark.parametrize(
    "select, more, message",
    [
        (
            "20:nfilter=switch==pbs.distinct",
            "",
            "the job can never run: 20 chunks each need their own switch, and there are 15 switches with room for one.",
        ),
        (
            "200:ncpus=16:nfilter=switch==pbs.atmost.2.and.ngpus==0",
            "",
            "the job can never run: 2 switches hold 128 of these chunks, and it asks for 200.",
        ),
        (
            "211:whole_node=true:model=has",
            "",
            "the job can never run: it asks for 211 whole nodes, and there is room for 210.",
        ),
        (
            "1:nfilter=switch!=pbs.same.a",
            "",
            "switch!=pbs.same.a has no value to differ from. Give another chunk switch==pbs.same.a.",
        ),
        ("1:nfilter=switch==pbs.atmost", "", "pbs.atmost needs a number from 1 to 999, as in pbs.atmost.2."),
        ("1:nfilter=switch!=pbs.distinct", "", "pbs.distinct takes ==. Only pbs.same also takes !=."),
        ("1:nfilter=bigmem==pbs.highest", "", "'bigmem' is true or false, which pbs.highest does not take."),
        ("1:nfilter=model==pbs.higest", "", "unknown word 'pbs.higest'. Write pbs.highest or pbs.any."),
        (
            "1:nfilter=bigmem.or.switch==pbs.distinct",
            "",
            "pbs.distinct can only be ANDed at the top level, as in model==pbs.distinct and ncpus>=16.",
        ),
        (
            "1:nfilter=ghz==pbs.highest+1:nfilter=ghz==pbs.same",
            "",
            "ghz==pbs.highest and ghz==pbs.same are one group with two meanings. "
            "Keep one, or end one in .a to give it a group of its own.",
        ),
        (
            "ranks=4:nfilter=switch==pbs.distinct",
            "",
            "pbs.distinct does not go with ranks= or whole_node=. Give the count and ncpus= yourself.",
        ),
        (
            "1001:nfilter=host==pbs.distinct",
            "",
            "pbs.distinct writes each chunk as a specification of its own. "
            "A select may have at most 1,000, and this one would have 1,001.",
        ),
        (
            "1:whole_node=true:ncpus=4",
            "",
            "whole_node=true takes all that a node has, so it does not go with ncpus=. "
            "Remove that. To ask for large nodes, use a filter such as ncpus>=24.",
        ),
        ("ranks=4|8-16", "", "ranks=4|8-16 is not a list of numbers. Write it like ranks=256|512|1024."),
        ("1", "-l select3=2", "select3= is given without select2=. Each alternative needs its chunks, in turn."),
        ("1", "-l walltime2=1", "walltime2= is given without select2=. Each alternative needs its chunks, in turn."),
        ("1", "-l select2=2,walltime2=2h", "walltime2=2h is not a time. Write it like walltime2=01:30:00."),
        ("1", "-l select2=2:ncpu=1", "select2: PBS would refuse the unknown resource 'ncpu'. Did you mean 'ncpus'?"),
        ("1", "-l select2=2:nf_m01=False", "select2: nf_m01 is set by nodefilter. Remove it and give a node_filter."),
    ],
)
def test_a_refusal_names_the_cause_and_the_nearest_thing_that_would_work(example, select, more, message):
    assert verdict(example, select, more=more).message.splitlines()[0] == message


def test_the_shell_safe_else_means_else():
    assert nodefilter.parse("a==1.else.b.else.c>2") == nodefilter.parse("a==1 else b else c>2")


def test_the_first_whole_alternative_that_can_start_is_chosen_and_each_is_explained():
    cluster, load = busy("bro")
    more = "-l walltime=2:00:00,select2=999:model=has,select3=14:ncpus=16:nfilter=model==san,walltime3=3:00:00"
    result = verdict(cluster, "10:ncpus=28:model=bro", "scatter", more, load)
    assert shown(result) == [("14:ncpus=16:model=san", "san")]
    assert [" ".join(line.split()) for line in result.message.splitlines()[2:6]] == [
        "whole alternatives",
        "select fits, but is busy",
        "select2 the job can never run: it asks for 999 chunks, and there is room for 210, "
        "one to a host (place=scatter).",
        "select3 fits now chosen",
    ]


# What a group asks of the values of its chunks, and of those of the chunks that must differ.
RULES = {
    "rack==pbs.same.a": lambda own, others: len(set(own)) == 1 and own[0] not in others,
    "model==pbs.distinct": lambda own, _: len(set(own)) == len(own),
    "model==pbs.atmost.2.b": lambda own, _: len(set(own)) <= 2,
    "ncpus==pbs.highest": lambda own, _: len(set(own)) == 1,
    "ncpus==pbs.distinct.c": lambda own, _: len(set(own)) == len(own),
}
UNLIKE = "rack!=pbs.same.a"
forms = st.lists(
    st.tuples(st.integers(1, 3), st.integers(1, 3), st.sets(st.sampled_from([*RULES, UNLIKE]), max_size=2)),
    min_size=1,
    max_size=3,
).filter(
    lambda specs: (
        sum(count for count, *_ in specs) <= 4
        and not any(sum("distinct" in text for text in texts) > 1 for *_, texts in specs)
        and (any("rack==pbs.same.a" in texts for *_, texts in specs) or not any(UNLIKE in texts for *_, texts in specs))
    )
)
places = st.sampled_from(["free", "scatter", "pack"])


def keeps_rules(vnodes, named, chosen):
    for text, holds in RULES.items():
        resource = text.partition("=")[0]
        own = [vnodes[name][resource] for name, texts in zip(chosen, named) if text in texts]
        others = [vnodes[name][resource] for name, texts in zip(chosen, named) if UNLIKE in texts]
        if own and not holds(own, others):
            return False
    return True


@given(hosts, forms, places)
def test_no_false_no_and_no_plan_that_breaks_a_rule(rows, specs, place):
    vnodes, cluster = small(rows)
    select = "+".join(f"{n}:ncpus={c}:nfilter={' and '.join(sorted(texts)) or 'ncpus>0'}" for n, c, texts in specs)
    cores = [c for n, c, _ in specs for _ in range(n)]
    named = [texts for n, _, texts in specs for _ in range(n)]

    def fits(chosen):
        return can_place(vnodes, [({name}, c, 0) for name, c in zip(chosen, cores)], place)

    every = itertools.product(vnodes, repeat=len(cores))
    possible = [chosen for chosen in every if keeps_rules(vnodes, named, chosen) and fits(chosen)]
    result = verdict(cluster, select, place)
    assert result.accepted or not possible
    if result.accepted:
        planned = list(itertools.product(*(names for chunk, names in result.chunks for _ in range(chunk.count))))
        assert all(keeps_rules(vnodes, named, chosen) for chosen in planned)
        assert any(map(fits, planned)) or (place == "free" and len(specs) > 1)
        first = next((n for n, texts in enumerate(named) if "ncpus==pbs.highest" in texts), None)
        if first is not None and possible:
            assert int(result.same["ncpus"]) >= max(vnodes[chosen[first]]["ncpus"] for chosen in possible)


@given(hosts, st.integers(1, 4), st.booleans(), places)
def test_whole_nodes_are_given_whenever_there_are_enough(rows, number, same, place):
    vnodes, cluster = small(rows)
    pools = [[row for row in rows if row["model"] == model] for model in "xyz"] if same else [rows]
    result = verdict(cluster, f"{number}:whole_node=true" + ":nfilter=model==pbs.same" * same, place)
    assert result.accepted == (number <= (1 if place == "pack" else max(map(len, pools))))
    for chunk, names in result.chunks:
        sizes = {(str(vnodes[name]["ncpus"]), f"{vnodes[name]['mem']}gb") for name in names}
        assert sizes == {(chunk.get("ncpus"), chunk.get("mem"))} and len(names) >= chunk.count
    assert sum(chunk.count for chunk, _ in result.chunks) == number * result.accepted


@given(hosts, st.sets(st.integers(1, 20), min_size=2, max_size=4), places)
def test_one_of_the_counts_of_ranks_is_taken_whenever_one_fits(rows, counts, place):
    _, cluster = small(rows)
    room = (max if place == "pack" else sum)(row["ncpus"] for row in rows)
    result = verdict(cluster, "ranks=" + "|".join(map(str, counts)), place)
    assert result.accepted == (min(counts) <= room)
    if result.accepted:
        assert sum(chunk.count * int(chunk.get("mpiprocs")) for chunk, _ in result.chunks) in counts


@given(hosts, st.lists(st.tuples(st.integers(1, 3), st.integers(1, 6)), min_size=2, max_size=4), places)
def test_the_first_whole_alternative_that_fits_is_taken(rows, selects, place):
    vnodes, cluster = small(rows)
    texts = [f"{n}:ncpus={c}" for n, c in selects]
    fitting = [text for text, (n, c) in zip(texts, selects) if can_place(vnodes, [(set(vnodes), c, 0)] * n, place)]
    result = verdict(cluster, texts[0], place, " ".join(f"-l select{n}={text}" for n, text in enumerate(texts[1:], 2)))
    assert result.select == (fitting[0] if fitting else "")


def test_whole_nodes_of_several_shapes_on_a_large_cluster_whose_sizes_all_differ():
    answer = dry_run(
        ["-l", "select=9000:whole_node=true"], "", Site.idle(benchmarks.clusters.cluster(10_000), Config())
    )
    assert sum(chunk.count for chunk, _ in answer.chunks) == 9000
