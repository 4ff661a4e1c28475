"""What the queuejob hook's own work costs, without a server: planning, worst cases, limits and memory."""

import functools
import resource
import statistics
import time
import tracemalloc

import attr

from nodefilter import Error
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.config import Config
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.site import Site
from pbs_hooks.state.snapshot import Snapshot
from placement.capacity.load import Load
from placement.planner.chunks import read_specs
from placement.planner.context import Context
from placement.planner.plan import plan
from placement.request.request import Request
from placement.tags.tagging import Tagging

from .clusters import cluster, nodes

BOTH = "model==pbs.same and switch==pbs.same"


def repeated(template, separator, limit):
    pieces = []
    while len(separator.join([*pieces, template.format(n=len(pieces))])) <= limit:
        pieces.append(template.format(n=len(pieces)))
    return separator.join(pieces)


WORST = {
    "a pattern with 200 stars": "1:node_filter=host==" + "*0" * 200 + "*",
    "20 patterns of 3 stars": "1:node_filter=" + " or ".join(f"host==*{n}*0*" for n in range(20)),
    "a range of 100,000 hosts": "1:node_filter=host!=san[000001-100000]",
    "20 groups of pbs.same": "+".join(f"8:ncpus=16:node_filter=switch==pbs.same.g{n}" for n in range(20)),
    "20 groups that cannot fit": "+".join(f"{45 + n}:ncpus=40:node_filter=switch==pbs.same.g{n}" for n in range(21)),
    "a filter of 4,096 characters": "1:node_filter=" + repeated("mem>{n}gb", " and ", 4096),
    "1,000 chunks with one filter": "+".join(["1:node_filter=ncpus>16"] * 1000),
    "1,000 different filters": "+".join(f"1:node_filter=mem>{1000 + n}mb" for n in range(1000)),
    "65,536 characters of filters": repeated(
        "1:nfilter=" + repeated("mem>{n}gb", " or ", 4000) + " or ncpus>{n}", "+", 65536
    ),
    "1,000 distinct hosts": "1000:node_filter=host==pbs.distinct",
    "2 groups of pbs.atmost": "150:ncpus=16:nfilter=switch==pbs.atmost.3+150:ncpus=20:nfilter=switch==pbs.atmost.3",
    "9,000 whole nodes": "9000:whole_node=true",
    "ranks=100000": "ranks=100000:mem_per_rank=2gb",
}
PAST = {
    "filter length": "1:node_filter=" + "x" * 60_000,
    "nesting": "1:node_filter=" + "{" * 2000 + "x" + "}" * 2000,
    "select length": "1:nfilter=bigmem" + "+1" * 10**6,
    "chunks": "1:nfilter=bigmem" + "+1" * 30_000,
    "host range": "1:node_filter=host==n[1-99999][1-99999][1-99999]",
    "patterns": "1:node_filter=" + repeated("host==*{n}*1*2*", " or ", 4096),
    "sets": "+".join(f"1:node_filter=host!=san{n:06}" for n in range(1000)),
}


@functools.lru_cache(maxsize=None)
def _idle(world):
    return Site.idle(world, Config())


def timed(select, world, load=None):
    """Milliseconds, and the start of the answer."""
    site = _idle(world)
    site = attr.evolve(site, load=load or site.load)
    began = time.perf_counter()
    try:
        admit(read_submission(Submission({"select": select}), site), site, 0)
        answer = "accepted"
    except Error as error:
        answer = str(error).splitlines()[0][:80]
    return (time.perf_counter() - began) * 1000, answer


def planning(worlds):
    costs = {size: [] for size in worlds}
    for number in range(200):
        chunks = [f"1:nfilter={BOTH} and bigmem", f"{2 + number % 20}:ncpus=16:nfilter={BOTH}"]
        select = "+".join([*chunks, f"4:mem={1000 + number}mb:nfilter={BOTH} and mem>{20_000 + number}mb"])
        for size, world in worlds.items():
            cost, answer = timed(select, world)
            if answer != "accepted":
                raise SystemExit(answer)
            costs[size].append(cost)
    small, large = map(statistics.median, costs.values())
    print(f"Planning: {small:.1f} ms at 1,000 vnodes, {large:.1f} ms at 10,000: {large / small:.2f} times")


def spreads():
    """On 10,000 vnodes with 625 racks and 300 switches."""
    listed = nodes(10_000)
    for number, attributes in enumerate(listed.values()):
        attributes["resources_available.rack"] = f"r{number // 16}"
        attributes["resources_available.switch"] = f"sw{number * 300 // 10_000}"
    for checked in ({"ncpus", "host", "rack", "switch"}, {"ncpus", "host"}):
        world = cluster_of(listed, ServerSettings(), checked)
        context = Context.of(world, world.any_queue, "", Load.empty(world.inventory))
        for select in ("500:ncpus=16:nfilter=rack==pbs.distinct", "120:ncpus=16:nfilter=switch==pbs.atmost.4"):
            request = Request(select)
            specs = read_specs(request.chunks(), request.chunk_filters(), world, world.any_queue)
            planned = []
            for _ in range(9):
                began = time.perf_counter()
                if plan(specs, (), context).never:
                    raise SystemExit(f"{select} was refused")
                planned.append((time.perf_counter() - began) * 1000)
            whole = statistics.median(timed(select, world)[0] for _ in range(5))
            where = "on" if "rack" in checked else "off"
            print(f"{select}, {where} the resources: line:", end=" ")
            print(f"{statistics.median(planned):.0f} ms to plan, {whole:.0f} in all")


def memory(size):
    world = cluster(size)
    text = Snapshot(world, Tagging(), load_with(nodes(size), world)).encode()
    tracemalloc.start()
    snapshot = Snapshot.decode(text)
    for number in range(150):
        timed(
            f"2:mem=1gb:node_filter=mem>{20_000 + 1000 * number}mb and host!=x{number} and model==pbs.same",
            snapshot.cluster,
            snapshot.load,
        )
    print(f"Snapshot and indexes at {size:,} vnodes: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at their peak")
    tracemalloc.stop()


def main():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
    worlds = {size: cluster(size) for size in (1_000, 10_000)}
    planning(worlds)
    spreads()
    timed("1:nfilter=host==x* or mem_per_core>1gb", worlds[10_000])
    for title, cases in (("Below the limits", WORST), ("Past a limit", PAST)):
        print(f"{title}, at 10,000 vnodes and within 1 GiB:")
        for name, select in cases.items():
            print("  {:<30}{:7.1f} ms  {}".format(name, *timed(select, worlds[10_000])))
    memory(100_000)


if __name__ == "__main__":
    main()
