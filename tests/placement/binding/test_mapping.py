"""The map of one host."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from placement.binding.mapping import Demand, home_of, map_host
from placement.binding.topology import read_list
from placement.vnodes.folding import written_list
from tests.topologies import topology


def shown(host, *demands, allowed=None, counts_threads=False):
    """Each rank's processors, and the bus of each of its GPUs."""
    usable = host.within(read_list(allowed)) if allowed else host
    ranks = map_host(usable, demands, counts_threads).ranks
    return [
        " ".join([written_list(rank.cpus), *(f"g{int(gpu.address[5:7], 16)}" for gpu in rank.gpus)]) for rank in ranks
    ]


@pytest.mark.parametrize("version", [1, 2])
def test_a_rank_gets_the_gpu_beside_its_cores_however_they_are_numbered(version):
    host = topology(nodes=4, cores=2, gpus=(3, 2, 1, 0), version=version)
    assert shown(host, Demand(8, 4, 2, 4)) == ["0-1 g4", "2-3 g3", "4-5 g2", "6-7 g1"]


@pytest.mark.parametrize(
    "demands, ranks",
    [
        ([Demand(4, 2, 2)], ["0-1,8-9", "2-3,10-11"]),
        # More than there are cores, so these are hardware threads.
        ([Demand(16, 4, 4)], ["0-1,8-9", "2-3,10-11", "4-5,12-13", "6-7,14-15"]),
        # The rank that would lie across two NUMA nodes goes first.
        ([Demand(2, 2, 1), Demand(4, 1, 4), Demand(2, 1, 2)], ["6,14", "7,15", "0-3,8-11", "4-5,12-13"]),
        ([Demand(6, 2, 3)], ["0-2,8-10", "4-6,12-14"]),
        ([Demand(2, 4, 1)], ["0,8", "0,8", "1,9", "1,9"]),
        ([Demand(0, 1, 1), Demand(2, 0, 1), Demand(1, 1, 1)], ["", "2,10"]),
        ([Demand(2, 1, 2, 4)], ["0-1,8-9 g1 g2 g3 g4"]),
        ([Demand(8, 4, 2, 2)], ["0-1,8-9 g1", "2-3,10-11 g1", "4-5,12-13 g3", "6-7,14-15 g3"]),
        ([Demand(4, 2, 2, 3)], ["0-1,8-9 g1 g2", "4-5,12-13 g3"]),
        # A chunk without GPUs leaves the cores beside them to those with.
        ([Demand(4, 1, 4), Demand(4, 2, 2, 2)], ["4-7,12-15", "0-1,8-9 g1", "2-3,10-11 g2"]),
    ],
)
def test_on_two_sockets_with_two_gpus_each(demands, ranks):
    assert shown(topology(sockets=2, threads=2, gpus=(0, 0, 1, 1)), *demands) == ranks


def test_a_rank_wider_than_a_numa_node_keeps_to_the_socket_of_its_gpu():
    host = topology(sockets=2, nodes=2, cores=2, gpus=(1, 1, 3, 3))
    assert shown(host, Demand(8, 2, 4, 2)) == ["0-3 g1", "4-7 g3"]


def test_ranks_get_fewer_processors_where_the_system_keeps_some():
    host = topology(sockets=2, threads=2)
    assert shown(host, Demand(16, 2, 8), allowed="1-3,5-7,9-11,13-15") == ["1-3,9-11", "5-7,13-15"]


def test_a_job_with_a_few_more_ncpus_than_cores_leaves_no_core_idle():
    host = topology(cores=8, threads=2)
    assert shown(host, Demand(8, 2, 4), allowed="1-3,5-7,9-11,13-15") == ["1-3,9", "5-7,13"]


def test_where_ncpus_counts_threads_a_job_takes_as_few_cores_as_it_can():
    assert shown(topology(threads=2), Demand(4, 2, 2), counts_threads=True) == ["0,4", "1,5"]


def test_a_small_job_takes_the_tightest_numa_node_and_a_chunk_its_own_vnode():
    host = topology(sockets=2, gpus=(0, 1))
    assert shown(host, Demand(2, 1, 2), allowed="0-3,6-7") == ["6-7"]
    assert shown(host, Demand(2, 1, 2, 1, home_of(["n[1]"], host, True))) == ["4-5 g2"]
    divided = topology(sockets=2, nodes=2)
    names = ("n", "n[1]", "n[3]", "n[9]")
    assert [home_of([name], divided, True) for name in names] == [(), (2, 3), (), ()]
    assert [home_of([name], divided, False) for name in names] == [(), (1,), (3,), ()]


demands = st.builds(Demand, st.integers(0, 9), st.integers(0, 5), st.just(1), st.integers(0, 3))


@given(st.lists(demands, min_size=1, max_size=4), st.sets(st.integers(0, 23), min_size=1), st.booleans())
def test_ranks_keep_to_what_is_allowed_and_share_only_when_they_must(chunks, allowed, counts_threads):
    host = topology(sockets=2, nodes=2, cores=3, threads=2, gpus=(2, 0, 0, 3, 3, 3)).within(allowed)
    found = map_host(host, chunks, counts_threads)
    cpus = [cpu for rank in found.ranks for cpu in rank.cpus]
    assert len(found.ranks) == sum(each.ranks for each in chunks)
    assert set(cpus) <= set(found.cpus) <= allowed
    assert len(found.cpus) >= min(len(host.cores()), sum(each.ncpus for each in chunks))
    assert len(found.gpus) == sum(each.ngpus for each in chunks) or sum(each.ngpus for each in chunks) > 6
    if all(each.ncpus >= each.ranks for each in chunks) and sum(max(1, each.ranks) for each in chunks) <= len(allowed):
        assert len(cpus) == len(set(cpus)) and all(rank.cpus for rank in found.ranks)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=8), st.integers(1, 4), st.data())
def test_as_many_ranks_as_can_be_have_their_gpu_on_their_own_numa_node(gpus, width, data):
    ranks = data.draw(st.integers(1, min(len(gpus), 16 // width)))
    found = map_host(topology(sockets=2, nodes=2, gpus=gpus), [Demand(ranks * width, ranks, width, ranks)])
    possible = sum(min(gpus.count(node), 4 // width) for node in range(4))
    assert sum(set(rank.cpus) <= rank.gpus[0].near for rank in found.ranks) == min(ranks, possible)
