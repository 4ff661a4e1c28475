"""A Yes can be placed in the scheduler's order, and a No cannot be placed in any."""

import shlex

import attr
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pbs_hooks.check.dry_run import dry_run
from pbs_hooks.config import Config
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.capacity.cluster import Cluster
from placement.capacity.fit import GaveUp
from placement.request.terms import without_terms
from tests.brute_force import can_deal, fills_in_order

TWO = [(64, 256), (64, 256)]


def cluster_of(hosts, models="xxxxx"):
    rows = {f"n{n + 1}": {"ncpus": c, "mem": f"{m}gb", "model": models[n]} for n, (c, m) in enumerate(hosts)}
    return Cluster(Inventory.from_mapping(rows))


def verdict(cluster, select, place="free"):
    return dry_run(shlex.split(f"-l 'select={select}' -l place={place}"), "", Site.idle(cluster, Config()))


def shown(result):
    assert result.startable and "Warning" not in result.message, result.message
    return "+".join(str(without_terms(chunk).without("ompthreads")) for chunk, _ in result.chunks)


@pytest.mark.parametrize(
    "hosts, select, place, chunks",
    [
        (TWO, "2:ncpus=40+ranks=30", "free", "2:ncpus=40+1:ncpus=24:mpiprocs=24+1:ncpus=6:mpiprocs=6"),
        (
            TWO,
            "ranks=30+2:ncpus=40",
            "free",
            "1:ncpus=24:mpiprocs=24:host=n1+1:ncpus=6:mpiprocs=6:host=n2+2:ncpus=40",
        ),
        (
            TWO,
            "ranks=3:ranks_per_node=2:mem_per_core=2gb",
            "free",
            "1:ncpus=33:mpiprocs=2:mem=66gb+1:ncpus=33:mpiprocs=1:mem=66gb",
        ),
        (
            TWO,
            "ranks=3:ranks_per_node=2:mem_per_core=8gb",
            "free",
            "1:ncpus=2:mpiprocs=2:mem=16gb:host=n1+1:ncpus=1:mpiprocs=1:mem=8gb:host=n2",
        ),
        (
            [(8, 8), (8, 8), (4, 8)],
            "2:whole_node=true+ranks=5",
            "scatter",
            "1:ncpus=4:mem=8gb:mpiprocs=4+1:ncpus=8:mem=8gb:mpiprocs=8+1:ncpus=5:mpiprocs=5",
        ),
        ([(8, 8)], "ranks=2-8+1:ncpus=1", "free", "1:ncpus=7:mpiprocs=7+1:ncpus=1"),
        # On the scheduler's quick path for excl, a host serves only one chunk specification.
        ([(8, 8)], "1:ncpus=2+ranks=4", "excl", "1:ncpus=2+1:ncpus=4:mpiprocs=4:host=n1"),
        (TWO, "1:ncpus=8+ranks=64", "excl", "1:ncpus=8+1:ncpus=64:mpiprocs=64"),
        (
            TWO,
            "1:ncpus=8+ranks=120",
            "excl",
            "1:ncpus=8+1:ncpus=56:mpiprocs=56:host=n1+1:ncpus=64:mpiprocs=64:host=n2",
        ),
    ],
)
def test_ranks_are_laid_out_in_what_the_other_chunks_leave(hosts, select, place, chunks):
    assert shown(verdict(cluster_of(hosts), select, place)) == chunks


def test_chunks_that_fit_by_their_sum_and_in_no_order_are_refused():
    result = verdict(cluster_of(TWO), "2:ncpus=48+1:ncpus=32")
    assert not result.accepted
    assert result.message.startswith("the job can never run: these chunks need the same vnodes, and do not fit")


def test_what_ranks_take_for_each_node_counts_in_the_search():
    cluster = Cluster(Inventory.from_mapping({name: {"ncpus": 4, "ngpus": 1} for name in "ab"}))
    assert verdict(cluster, "ranks=5:ngpus=1+ranks=2:ngpus=1").message.startswith("the job can never run")


def test_plain_chunks_that_excl_would_give_too_many_hosts_get_a_warning():
    assert verdict(cluster_of(TWO), "1:ncpus=8+1:ncpus=8+1:ncpus=8", "excl").message.splitlines()[2] == (
        "Warning: with place=excl the scheduler gives a host to only one chunk specification, and there are too few "
        "hosts for that. The job would wait for ever. Join chunks that are to share a host."
    )


def test_a_coupled_model_of_five_parts_is_laid_out(example):
    result = verdict(example, "+".join(f"ranks=100:mem_per_rank={n}gb" for n in range(1, 6)))
    assert result.startable
    assert sum(chunk.count * int(chunk.get("mpiprocs")) for chunk, _ in result.chunks) == 500


def test_ranks_keep_off_the_one_host_that_a_later_chunk_needs(example):
    result = verdict(example, "ranks=2400:model=has+1:ncpus=24:host=has001")
    assert shown(result) == "100:model=has:ncpus=24:mpiprocs=24+1:ncpus=24:host=has001"
    assert result.chunks[0][1] == [f"has{n:03}" for n in range(2, 211)]


@pytest.mark.parametrize("spelling", ["host=", "node_filter=host=="])
def test_many_chunks_that_each_name_an_idle_host_have_room_now(example, spelling):
    assert verdict(example, "+".join(f"1:{spelling}san{n:03}" for n in range(1, 67))).startable


def test_room_that_was_not_worked_out_is_not_called_busy(example, monkeypatch):
    def give_up(*_, **__):
        raise GaveUp

    monkeypatch.setattr("placement.planner.search.for_now", give_up)
    monkeypatch.setattr("placement.planner.search.shortage", give_up)
    result = verdict(example, "ranks=100")
    assert result.message.splitlines()[0] == "the job can run, but it took too long to tell whether there is room now."
    assert (result.startable, result.start) == (False, None)


@attr.frozen
class Spec:
    """So many plain chunks, ranks or whole nodes, on hosts of the `models`."""

    kind: str
    units: int
    cores: int
    mem: int
    ceiling: int
    models: str

    def __str__(self):
        text = {
            "plain": f"{self.units}:ncpus={self.cores}" + f":mem={self.mem}gb" * bool(self.mem),
            "whole": f"{self.units}:whole_node=true",
            "ranks": f"ranks={self.units}:ompthreads={self.cores}:ranks_per_node={self.ceiling}"
            + f":mem_per_rank={self.mem}gb" * bool(self.mem),
        }[self.kind]
        return f"{text}:nfilter=model=={'|'.join(self.models)}"

    def for_the_oracle(self, hosts, models):
        def takes(number, units):
            if models[number] not in self.models or units > self.ceiling:
                return None
            if self.kind == "whole":
                return (*hosts[number], 1)
            return units * self.cores, units * self.mem, units if self.kind == "plain" else 1

        return self.units, takes


on = st.sampled_from(["xy", "xy", "xy", "x", "y"])
gigabytes = st.integers(0, 2)
specs = st.one_of(
    st.builds(Spec, st.just("ranks"), st.integers(1, 9), st.integers(1, 2), gigabytes, st.sampled_from([2, 3, 9]), on),
    st.builds(Spec, st.just("ranks"), st.integers(1, 9), st.just(1), gigabytes, st.just(9), on),
    st.builds(Spec, st.just("plain"), st.integers(1, 3), st.integers(1, 6), gigabytes, st.just(9), on),
    st.builds(Spec, st.just("whole"), st.integers(1, 2), st.just(0), st.just(0), st.just(1), on),
)


@given(
    st.lists(st.tuples(st.sampled_from([2, 4, 6, 8, 8]), st.sampled_from([4, 8, 16])), min_size=2, max_size=5),
    st.permutations("xxxyy"),
    st.lists(specs, min_size=2, max_size=3),
    st.sampled_from(["free", "free", "free", "scatter", "pack"]),
)
def test_the_planner_agrees_with_brute_force(hosts, models, job, place):
    result = verdict(cluster_of(hosts, models), "+".join(map(str, job)), place)
    assert result.accepted == can_deal(hosts, [spec.for_the_oracle(hosts, models) for spec in job], place)
    assert "gave up" not in result.message
    if not result.accepted:
        return
    chunks = [
        (vnodes, int(chunk.get("ncpus")), int((chunk.get("mem") or "0gb")[:-2]))
        for chunk, vnodes in result.chunks
        for _ in range(chunk.count)
    ]
    is_placed = fills_in_order({f"n{n + 1}": has for n, has in enumerate(hosts)}, chunks, place)
    # We leave plain chunks as their owner wrote them, and warn if their order is in the way.
    assert is_placed or all(spec.kind == "plain" for spec in job)
    assert is_placed == ("Warning" not in result.message)
    assert result.startable
