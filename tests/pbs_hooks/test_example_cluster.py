"""The requests that this project exists for, typed as people type them, on the 958 vnodes of --example."""

import pytest

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.testkit import MGR_CMD_CREATE, RSC
from tests.conftest import ROOT

NODES = example_nodes()
HEAD = "node['resources_available']"


@pytest.fixture
def big(empty):
    server = empty.server
    for name, definition in example_settings().resources.items():
        if not server.status(RSC, id=name):
            server.manager(MGR_CMD_CREATE, RSC, definition, name)
    server.add_vnodes({name: {k: v for k, v in own.items() if k != "state"} for name, own in NODES.items()})
    empty.write("job.sh", "#!/bin/sh\nwc -l < $PBS_NODEFILE > $PBS_O_WORKDIR/lines.$PBS_JOBID\nsleep 300\n")
    return empty.install(period=2, environment={}, aliases={"cheap": "model in [san,ivy]"})


def started(site, options):
    """The vnodes in order, and the ranks on each. The job is then deleted, so that the next finds the cluster idle."""
    job = site.qsub(options)
    vnodes, ranks, lines = site.vnodes(job), site.ranks(job), site.server.workdir / f"lines.{job}"
    site.until(lambda: lines.exists() and lines.read_text().strip(), str(sum(ranks.values())))
    print(
        f"qsub {options} job.sh\n  select={site.select(job)}\n  {len(set(vnodes))} vnodes: {vnodes[0]} ... {vnodes[-1]}"
    )
    site.server.delete(job, wait=True)
    return vnodes, ranks


def models(vnodes):
    return {vnode[:3] for vnode in vnodes}


def has(vnode, resource):
    return NODES[vnode].get(f"resources_available.{resource}")


def test_an_or_across_models(big):
    vnodes, _ = started(big, """-l 'select=320:ncpus=16:node_filter="model==bro or model==has"' -l place=scatter""")
    assert (len(set(vnodes)), models(vnodes)) == (320, {"has", "bro"})


def test_a_large_head_and_another_filter_on_the_rest(big):
    select = "1:node_filter=mem.ge.512gb+100:ncpus=12:node_filter=ncpus.gt.16.and.ncpus.lt.24"
    (head, *rest), _ = started(big, f"-l select={select} -l place=scatter")
    assert head in ("has001", "has002", "bro001", "bro002")
    assert (len(set(rest)), models(rest)) == (100, {"ivy"})


def test_a_host_exclusion(big):
    vnodes, _ = started(big, """-l 'select=305:node_filter="model==san and host!=san[001-004,009]"' -l place=scatter""")
    assert sorted(vnodes) == [f"san{n:03}" for n in range(5, 311) if n != 9]


def test_the_unprotected_spelling(big):
    (*filtered, _), _ = started(big, '-l select=2:node_filter="mem>=64gb and ncpus>=20"+1:ncpus=1')
    assert len(filtered) == 2 and models(filtered) <= {"ivy", "has", "bro", "gpu"}


def test_a_large_memory_head_then_any_nodes_with_enough_cores_and_memory_per_core(big):
    (head, *rest), ranks = started(
        big,
        f'''-l select=1:mpiprocs=1:model=has:nfilter="{HEAD}['mem']>=512gb"'''
        f'''+100:mpiprocs=12:nfilter="{HEAD}['ncpus']>=12 and {HEAD}['gigs_per_core']>=2gb"''',
    )
    assert head in ("has001", "has002") and (len(rest), sum(ranks.values())) == (100, 1201)
    roomy = big.cli("nodes", "--example", "--json", "mem/ncpus>=2gb")[1]
    assert all(f'"{vnode}"' in roomy and ranks[vnode] <= int(has(vnode, "ncpus")) for vnode in rest)


def test_one_model_throughout_with_a_bigmem_head(big):
    (head, *rest), ranks = started(
        big,
        f'''-l select=1:mpiprocs=2:nfilter="{HEAD}['model']=pbs.same and bigmem=true"'''
        f'''+100:mpiprocs=16:nfilter="{HEAD}['model']=pbs.same and {HEAD}['ncpus']>=16"''',
    )
    assert (has(head, "bigmem"), len(set(rest)), models(rest)) == ("True", 100, {head[:3]})
    assert sum(ranks.values()) == 1602


def test_ranks_with_memory_per_core(big):
    (head, *rest), ranks = started(big, "-l select=1:model=bro:mpiprocs=4+1600:ncpus=1:mpiprocs=1:gigs_per_core=2gb")
    assert (head[:3], len(rest), sum(ranks.values())) == ("bro", 1600, 1604)
    assert all(ranks[vnode] * 2**21 <= int(has(vnode, "mem")[:-2]) for vnode in set(rest) - {head})


def test_a_better_head_and_any_cheap_model_for_the_rest(big):
    (head, *rest), ranks = started(big, "-l select=1:mpiprocs=1:nfilter=model==bro+400:mpiprocs=16:nfilter=cheap")
    assert (head[:3], models(rest), ranks[head], set(map(ranks.get, rest))) == ("bro", {"san", "ivy"}, 1, {16})


def test_one_model_with_fewer_ranks_on_the_head(big):
    vnodes, ranks = started(big, "-l select=1:mpiprocs=4+50:mpiprocs=20,place=scatter -l node_filter=model==pbs.same")
    assert (len(models(vnodes)), [ranks[vnode] for vnode in vnodes]) == (1, [4] + [20] * 50)


def test_one_special_node_last(big):
    (*rest, last), ranks = started(big, "-l select=20:mpiprocs=16:nfilter=cheap+1:mpiprocs=1:nfilter=bigmem")
    assert (models(rest) <= {"san", "ivy"}, has(last, "bigmem"), ranks[last]) == (True, "True", 1)


RECIPES = {
    '--constraint="bro|has"': ("300:ncpus=24:", lambda vnodes, _: models(vnodes) == {"bro", "has"}),
    '--constraint="[bro|has]"': ("150:ncpus=24:", lambda vnodes, _: models(vnodes) == {"has"}),
    '--constraint="avx2&bigmem"': (
        "8:ncpus=24:",
        lambda vnodes, _: [has(vnode, "bigmem") for vnode in vnodes] == ["True"] * 8,
    ),
    "--exclude=san[001-100]": (
        "10:ncpus=16:",
        lambda vnodes, _: not any("san001" <= vnode <= "san100" for vnode in vnodes),
    ),
    "--prefer=bro": ("10:ncpus=16:", lambda vnodes, _: models(vnodes) == {"bro"}),
    "--ntasks=100 --mem-per-cpu=4G": (
        "node_filter=ngpus==0:",
        lambda _, ranks: (
            sum(ranks.values()) == 100 and all(ranks[name] * 4 * 2**20 <= int(has(name, "mem")[:-2]) for name in ranks)
        ),
    ),
}


def test_the_manual_does_what_slurms_options_do(big):
    rows = (ROOT / "docs" / "from-slurm.md").read_text().replace("\\|", "|").splitlines()
    recipes = dict(row.split("`")[1:4:2] for row in rows if row.startswith("| `--"))
    for option, (chunks, holds) in RECIPES.items():
        assert holds(*started(big, f"-l 'select={chunks}{recipes[option]}'")), option
        big.server.sleep(3)  # Until a period has seen the vnodes come free.
