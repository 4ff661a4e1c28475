"""The layout keys for GPUs, and `part`. The example's GPU hosts have two vnodes of 32 cores and 2 GPUs."""

import attr
import pytest

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.server.clusters import cluster_of
from placement.request.select import parse_select
from tests.placement.planner.test_planner import verdict


def shapes(result):
    """The count, ncpus, mpiprocs, ompthreads, ngpus and mem of each chunk."""
    assert result.accepted, result.message
    keys = ("ncpus", "mpiprocs", "ompthreads", "ngpus", "mem")
    return [" ".join([str(chunk.count), *(chunk.get(key) or "-" for key in keys)]) for chunk, _ in result.chunks]


@pytest.mark.parametrize(
    "select, place, chunks",
    [
        ("2:mpiprocs=2:gpus_per_rank=2", "free", ["2 2 2 1 4 -"]),
        ("1:gpus_per_rank=2", "free", ["1 1 1 1 2 -"]),
        ("1:ngpus=4:gpus_per_rank=2:cores_per_gpu=16", "free", ["1 64 2 32 4 -"]),
        ("1:ngpus=2:ranks_per_gpu=2:mem_per_gpu=100gb", "free", ["1 4 4 1 2 200gb"]),
        ("1:mpiprocs=6:ranks_per_gpu=3", "free", ["1 6 6 1 2 -"]),
        ("1:ngpus=2:cores_per_gpu=8:mem_per_core=1gb", "free", ["1 16 - - 2 16gb"]),
        ("2:ncpus=4:part=ocean+1:whole_node=true:model=san:part=air", "free", ["2 4 - - - -", "1 16 16 1 - 32gb"]),
        # A chunk for each vnode.
        ("ranks=7:gpus_per_rank=1", "free", ["2 2 2 1 2 -", "1 2 2 1 2 -", "1 1 1 1 1 -"]),
        ("ranks=8:gpus_per_rank=1:ranks_per_node=4:cores_per_gpu=4", "free", ["4 8 2 4 2 -"]),
        ("ranks=11:ranks_per_gpu=3:cores_per_gpu=15:mem_per_gpu=1gb", "free", ["1 30 6 5 2 2gb", "1 30 5 5 2 2gb"]),
        # One chunk for each host, with the cores of both vnodes.
        ("ranks=10:gpus_per_rank=1", "scatter", ["2 64 4 1 4 -", "1 2 2 1 2 -"]),
        # It gets no more cores than the host has, or has memory for.
        ("ranks=12:gpus_per_rank=1:ompthreads=20", "scatter", ["4 64 3 20 3 -"]),
        ("ranks=16:gpus_per_rank=1:mem_per_core=10gb", "scatter", ["4 51 4 1 4 510gb"]),
        ("ranks=2:gpus_per_rank=4", "free", ["2 1 1 1 4 -"]),
        # Cores allow three GPUs of each host, and so six ranks.
        ("ranks=12:ranks_per_gpu=2:cores_per_gpu=20", "scatter", ["2 60 6 10 3 -"]),
        ("ranks=8-99:ranks_per_gpu=2:cores_per_gpu=16", "scatter", ["4 64 8 8 4 -"]),
        ("ranks=8:ngpus=2:cores_per_gpu=2:mem_per_gpu=1gb", "free", ["2 4 4 1 2 2gb"]),
    ],
)
def test_what_the_keys_give(example, select, place, chunks):
    assert shapes(verdict(example, select, place)) == chunks


@pytest.mark.parametrize(
    "select, message",
    [
        ("1:gpus_per_rank=0", "gpus_per_rank=0 is not a number from 1 up."),
        ("1:ngpus=1:mem_per_gpu=100", "mem_per_gpu=100 is not a size with its unit. Write it like mem_per_gpu=2gb."),
        ("1:gpus_per_rank=2:ranks_per_gpu=2", "gpus_per_rank=2 contradicts ranks_per_gpu=2. Keep one."),
        (
            "1:mpiprocs=2:ngpus=1:gpus_per_rank=1",
            "ngpus=1 contradicts gpus_per_rank=1, which gives ngpus=2. Correct one.",
        ),
        (
            "1:mpiprocs=3:ranks_per_gpu=2",
            "mpiprocs=3 contradicts ranks_per_gpu=2, which gives mpiprocs=4. Correct one.",
        ),
        ("1:ngpus=1:ncpus=2:cores_per_gpu=4", "ncpus=2 contradicts cores_per_gpu=4, which gives ncpus=4. Correct one."),
        ("1:ranks_per_gpu=2", "ranks_per_gpu needs GPUs in its chunk. Add ngpus= or mpiprocs=."),
        ("ranks=2:mem_per_gpu=1gb", "mem_per_gpu needs GPUs in its chunk. Add ngpus= or gpus_per_rank=."),
        ("ranks=8:ngpus=1:gpus_per_rank=1", "ranks= and gpus_per_rank=1 work out ngpus for each node. Remove ngpus."),
        (
            "ranks=8:ranks_per_gpu=4:cores_per_gpu=2",
            "cores_per_gpu=2 is too few for 4 ranks of 1 thread on 1 GPU. Raise it, or leave it out.",
        ),
        (
            "ranks=2:gpus_per_rank=1:mem_per_gpu=1gb:mem_per_rank=2gb",
            "mem_per_gpu gives 1gb but mem_per_rank gives 2gb. Keep one.",
        ),
        ("ranks=17:gpus_per_rank=1", "the job can never run: it asks for 17 ranks, and there is room for 16."),
        ("1:part=sea-ice", "part=sea-ice is not a name of 1 to 64 letters, digits and _. Write it like part=sea_ice."),
        (
            "whole_node=true:part=a/b",
            "part=a/b is not a name of 1 to 64 letters, digits and _. Write it like part=sea_ice.",
        ),
    ],
)
def test_a_bad_key_is_told_its_cause(example, select, message):
    result = verdict(example, select)
    assert (result.accepted, result.message.splitlines()[0]) == (False, message)


@pytest.mark.parametrize(
    "select, lines",
    [
        (
            "ranks=8:ngpus=1",
            ["In chunk 1, 8 ranks share 1 GPU. For one each, write gpus_per_rank=1 in place of ngpus."],
        ),
        ("1+ranks=4:ranks_per_gpu=2", ["In chunk 2, 4 ranks share 2 GPUs."]),
        ("1:mpiprocs=2:gpus_per_rank=2:cores_per_gpu=16", ["In chunk 1, each rank has 2 GPUs of its own."]),
        (
            "1:mpiprocs=4:gpus_per_rank=1",
            [
                "In chunk 1, each rank has 1 GPU of its own.",
                "Warning: its GPUs lie on several vnodes, and PBS may take all its cores from the first. "
                "Ask for all their cores, or use ranks= without place=scatter.",
            ],
        ),
        ("1:ngpus=1", []),
    ],
)
def test_check_shows_the_gpus_of_each_rank(example, select, lines):
    assert [line for line in verdict(example, select).message.splitlines() if line.startswith(("In ", "Warn"))] == lines


@pytest.mark.parametrize(
    "select, chunks",
    [
        ("ranks=8:ranks_per_node=4", ["2 28 4 1 - -"]),
        ("ranks=30:mem_per_core=1gb:model=bro", ["1 28 28 1 - 28gb", "1 28 2 1 - 28gb"]),
    ],
)
def test_ranks_get_the_queues_default_ncpus_if_that_is_larger(select, chunks):
    settings = attr.evolve(example_settings(), server={"default_chunk.ncpus": "28"})
    assert shapes(verdict(cluster_of(example_nodes(), settings), select, "scatter")) == chunks


def test_the_keys_survive_a_qalter_and_a_part_a_change_of_its_count(site):
    job = site.qsub("-h -l select=ranks=4:gpus_per_rank=1:cores_per_gpu=2:part=sea+1:ncpus=1:part=io")
    select = site.select(job)
    site.run(f"qalter -l node_filter=host!=san1 {job}")
    site.run(f"qalter -l select={site.select(job)} {job}")
    sea, _ = site.request(job).chunks()
    assert [sea.get(key) for key in ("ranks", "gpus_per_rank", "ngpus", "part")] == ["4", "1", None, "sea"]
    assert site.resources(job)["ngpus"] == "4"
    *others, last = parse_select(site.select(job))
    site.run(f"qalter -l select={'+'.join(map(str, [*others, attr.evolve(last, written_count='3')]))} {job}")
    assert [(chunk.count, chunk.get("part")) for chunk in site.request(job).chunks()] == [(1, "sea"), (3, "io")]
    site.run(f"qrls {job}")
    assert site.vnodes(job)[:2] == ["gpu1[0]", "gpu1[1]"] and "part" not in select
