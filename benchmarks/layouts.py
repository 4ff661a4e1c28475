"""Laying out `ranks=`: the time to admit a job of 50 parts, and how often the planner gives up on one that can run."""

import argparse
import collections
import random
import statistics
import time

from nodefilter import Error
from pbs_hooks.admission.reading import read_submission
from pbs_hooks.admission.steps import admit
from pbs_hooks.config import Config
from pbs_hooks.qsub.options import Submission
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state.site import Site
from placement import Inventory
from placement.capacity.cluster import Cluster

from .clusters import cluster, nodes

PARTS = 50
JOBS = 15
# For each kind of small cluster: a host's cores, and the most parts of a job.
SMALL = {"2 to 16 cores": ([2, 4, 6, 8, 12, 16], 4), "16 to 128 cores": ([16, 24, 32, 48, 64, 128], 6)}


def admitted(select, site, place="free"):
    return admit(read_submission(Submission({"select": select, "place": place}, "", ()), site), site, int(time.time()))


def loaded(size, load, generator):
    """Half full means that half of the cores are taken, as whole nodes or as a random share of each."""
    listed, own = nodes(size), cluster(size)
    for attributes in listed.values():
        cores, kilobytes = (int(attributes[f"resources_available.{key}"].rstrip("kb")) for key in ("ncpus", "mem"))
        taken = {"idle": 0, "half the nodes busy": generator.choice([0, cores])}.get(load, generator.randint(0, cores))
        if taken:
            attributes["state"] = "job-busy" if taken == cores else "free"
            attributes["resources_assigned.ncpus"] = str(taken)
            attributes["resources_assigned.mem"] = f"{kilobytes * taken // cores}kb"
    return Site.idle(own, Config(), load_with(listed, own))


def coupled(size, generator):
    """Its parts all differ, and together have about a fifth of the cluster's cores."""
    return "+".join(
        f"ranks={generator.randint(1, size // 5)}:mem_per_rank={generator.randint(256, 5120)}mb:part=p{number}"
        for number in range(PARTS)
    )


def times(seed):
    for size in (1_000, 10_000):
        for load in ("idle", "half the nodes busy", "every node partly busy"):
            generator = random.Random(seed)
            site = loaded(size, load, generator)
            spent, started = [], 0
            for _ in range(JOBS + 1):
                select, began = coupled(size, generator), time.process_time()
                started += admitted(select, site).desired.plan.startable
                spent.append((time.process_time() - began) * 1000)
            first, *later = spent
            print(
                f"{size:,} vnodes, {load}: median {statistics.median(later):.0f} ms, slowest {max(later):.0f} ms, "
                f"the first with its indexes {first:.0f} ms; {started} of {JOBS + 1} can start at once"
            )


def planted(generator, cores, most_parts):
    """Hosts, and a job that is known to fit them, as it was made by filling them. Most leave next to nothing over."""
    sizes = generator.choices(cores, k=generator.randint(1, 5))
    hosts = [[each, each * generator.choice([1, 2, 4, 8])] for each in sizes]
    rows = {f"n{number}": {"ncpus": ncpus, "mem": f"{mem}gb"} for number, (ncpus, mem) in enumerate(hosts)}
    place = generator.choice(["free", "free", "free", "scatter"])
    parts = [_part(generator, min(sizes)) for _ in range(generator.randint(2, most_parts))]
    fullness = generator.choice([0.7, 0.9, 1, 1])
    for host in hosts:
        _fill(host, parts, place, fullness, generator)
    return rows, "+".join(part["text"].format(part["units"]) for part in parts if part["units"]), place


def _part(generator, smallest):
    kind = generator.choice(["ranks", "ranks", "ranks", "ceiling", "plain", "whole"])
    if kind == "whole":
        return {"text": "{}:whole_node=true", "units": 0, "takes": None, "most": 1, "shares_a_chunk": False}
    cores = generator.randint(1, smallest) if kind == "plain" else generator.choice([1, 1, 2, 3, 4])
    mem = generator.randint(1, 4 * cores)
    most = generator.randint(1, smallest) if kind == "ceiling" else 999
    text = f"ranks={{}}:ompthreads={cores}:mem_per_rank={mem}gb" + f":ranks_per_node={most}" * (kind == "ceiling")
    if kind == "plain":
        text = f"{{}}:ncpus={cores}:mem={mem}gb"
    return {"text": text, "units": 0, "takes": (cores, mem), "most": most, "shares_a_chunk": kind != "plain"}


def _fill(host, parts, place, fullness, generator):
    spare, given = host[0] * (1 - fullness), collections.Counter()
    first = generator.choice(parts)
    if first["takes"] is None:
        first["units"] += 1
        return
    most = 1 if place == "scatter" and not first["shares_a_chunk"] else 999
    open_parts = [first] if place == "scatter" else [part for part in parts if part["takes"]]
    while open_parts and host[0] > spare:
        part = generator.choice(open_parts)
        cores, mem = part["takes"]
        if cores > host[0] or mem > host[1] or given[id(part)] == min(most, part["most"]):
            open_parts = [each for each in open_parts if each is not part]
            continue
        host[:] = host[0] - cores, host[1] - mem
        given[id(part)] += 1
        part["units"] += 1


def give_ups(seed, number):
    for name, (cores, most_parts) in SMALL.items():
        generator, counts, slowest = random.Random(seed), collections.Counter(), 0.0
        while sum(counts.values()) < number:
            rows, select, place = planted(generator, cores, most_parts)
            if "ranks" not in select and "whole" not in select:
                continue
            site, began = Site.idle(Cluster(Inventory.from_mapping(rows)), Config()), time.process_time()
            try:
                admitted(select, site, place)
                counts["admitted"] += 1
            except Error as error:
                counts["gave up" if "gave up" in str(error) else "wrongly refused"] += 1
                print(f"  {select} with {place} on {[tuple(row.values()) for row in rows.values()]}")
            slowest = max(slowest, time.process_time() - began)
        print(f"Up to 5 hosts of {name}, up to {most_parts} parts: {dict(counts)}, slowest {slowest * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--requests", type=int, default=2000, help="for each kind of small cluster")
    options = parser.parse_args()
    times(options.seed)
    give_ups(options.seed, options.requests)


if __name__ == "__main__":
    main()
