"""From qsub to the start of a job, and how long the server stands still meanwhile. Each is beside a plain job."""

import argparse
import itertools
import random
import re
import statistics
import threading
import time

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.testkit import MGR_CMD_CREATE, RSC, TEST_USER, TEST_USER1
from placement.vnodes.folding import fold

from .clusters import vnodes
from .live import bench, compared, logged_at, stalls

PLAIN = "-l select=4:ncpus=16:model=bro"
FLOOD_SECONDS = 300


def started(site, options, user=TEST_USER):
    """Seconds from before qsub until the server has logged the start, and the job. That is then deleted."""
    since, began = site.log_size(), time.time()
    job = site.shell([f"qsub {options} -- /bin/sleep 999"], user).strip()
    if not job[:1].isdigit():
        raise SystemExit(job)
    waited = site.jobs(job)[job]["job_state"] == "W"
    site.until(lambda: f";{job};Job Run" in site.log(since=since))
    seconds = logged_at(site.log(since=since), f";{job};Job Run") - began
    attributes = site.jobs(job)[job]
    if waited:
        print(f"  {options} was in state W")
    site.commands.run("qdel", "-Wforce", job)
    return seconds, attributes


def one_save(site, vnode):
    """What PBS takes for one `set node`."""
    times = []
    for number in range(3):
        with stalls() as waits:
            site.qmgr(f"set node {vnode} comment = {number}")
        times.append(max(waits))
    return statistics.median(times)


def new_filters(site, names):
    """The server has a rest after each save, as it would on most days."""
    bro = [name for name in names if name.startswith("bro")]
    save = one_save(site, names[0])
    cases = {
        "plain": lambda n: PLAIN,
        "a comparison on hardware": lambda n: f"-l select=4:ncpus=16:node_filter=mem.ge.{70 + n}gb",
        "an alias": lambda n: "-l select=4:ncpus=16:node_filter=odd",
        "a new host exclusion": lambda n: f"{PLAIN}:node_filter=host!={bro[n + 1]}",
        "a filter used before": lambda n: f"{PLAIN}:node_filter=host!={bro[1]}",
        "a new host range": lambda n: (
            f"-l 'select=4:ncpus=16:node_filter=host==bro[{bro[n + 1][3:]}-{bro[n + 30][3:]}]'"
        ),
    }
    print(f"qsub to start at {len(names):,} vnodes, where one `set node` takes {save:.2f} s")
    for name, options in cases.items():
        times = []
        since = site.log_size()
        with stalls() as waits:
            for number in range(3):
                time.sleep(10 * save if "host" in name else 1)
                times.append(started(site, options(number))[0])
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"  {name:<26}{statistics.median(times):6.2f} s ({spread}). Longest stall {max(waits):.2f} s", end=", ")
        print("with writes" if "resources_available.nf_set" in site.log(since=since) else "with no write", flush=True)
    with stalls() as waits:
        time.sleep(20)
    print(f"  Longest stall in 20 idle seconds: {max(waits):.2f} s")


def burst(site, names):
    """One user's jobs fill all but the sky nodes, and most wait. A third of their filters exclude a host."""
    generator = random.Random(1)
    hosts = generator.sample([name for name in names if not name.startswith("sky")], 100)
    filters = [f"host!={host}.and.model!=sky" for host in hosts]
    filters += [f"mem.ge.{n}mb.and.model!=sky" for n in range(33_000, 33_100)]
    filters += [f"ncpus.le.{28 + n % 10}.and.mem.gt.{n}gb" for n in range(1, 101) if n not in (31, 32, 63, 64)][:100]
    filters += [f"model==san.or.ncpus=={n}" for n in range(300 - len(filters))]
    generator.shuffle(filters)
    size = len(names) // 50
    lines = [
        f"qsub -l select={size}:ncpus=16:node_filter={text} -- /bin/sleep 9999"
        for text in itertools.islice(itertools.cycle(filters), 1000)
    ]
    printed = []
    flood = threading.Thread(target=lambda: printed.extend(site.shell(lines).splitlines()))
    sky = [name for name in names if name.startswith("sky")]
    flood.start()
    time.sleep(4)
    cases = {
        "a host exclusion": lambda n: f"-l select=4:ncpus=40:node_filter=host!={sky[n]}",
        "plain": lambda n: "-l select=4:ncpus=40:model=sky",
        "a filter on hardware": lambda n: f"-l select=4:ncpus=40:node_filter=ncpus.gt.{30 + n}",
    }
    times = {name: [] for name in cases}
    for number in range(1, 5):
        for name, options in cases.items():
            if flood.is_alive():
                times[name].append(started(site, options(number), TEST_USER1)[0])
        time.sleep(2)
    for name, seconds in times.items():
        print(f"  Another user during the burst, {name}:", *(f"{each:.2f}" for each in seconds), "s", flush=True)
    flood.join()
    refused = sum(not each[0].isdigit() for each in printed)
    print(f"  Of 1,000 jobs with {len(set(filters))} filters, {refused} were refused")
    time.sleep(20)
    print(f"  20 s later {site.count('-s', 'R')} run, and {site.count('-s', 'W')} wait for a set")
    site.clear()


def flood(site, names):
    """A new exclusion every second, each job ending at once."""
    save = one_save(site, names[0])
    since, began = site.log_size(), time.time()
    with stalls() as waits:
        for host in itertools.cycle(names[1::7]):
            site.shell([f"qsub -k oe -R oe -l select=1:node_filter=host!={host} -- /bin/true", "sleep 1"])
            if time.time() - began > FLOOD_SECONDS:
                break
    seconds = time.time() - began
    run = site.log(since=since).count(";Job Run")
    print(f"In a flood of {FLOOD_SECONDS} s, {run} jobs ran and {site.count()} were left. One `set node`: {save:.2f} s")
    for least in (1, save / 2):
        long = [each for each in waits if each > least]
        print(f"  {len(long)} stalls of over {least:.1f} s took {sum(long) / seconds:.1%} of the time")
    print(f"  The longest was {max(waits):.2f} s", flush=True)
    site.clear()


def _example_cluster(site):
    for name, definition in example_settings().resources.items():
        site.server.manager(MGR_CMD_CREATE, RSC, definition, name)
    site.server.add_sched_resource("model", "ngpus")
    nodes = example_nodes()
    site.server.add_vnodes({name: {k: v for k, v in own.items() if k != "state"} for name, own in nodes.items()})
    site.install()


def busy(site):
    """All has nodes are busy for 10 hours, and all bro nodes for 40 seconds. Later jobs ask for bro."""
    folder = site.server.home / "sched_priv"
    with (folder / "sched_config").open("a") as config:
        config.write("strict_ordering: True ALL\n")
    site.shell([f"kill -HUP $(cat {folder}/sched.lock)"], "root")
    ways = [
        "-l select=100:ncpus=24 -l place=scatter:group=model",
        "-l select=100:ncpus=24:node_filter=model==pbs.same -l place=scatter",
        "-l select=100:ncpus=24:node_filter=model==pbs.same+1:ncpus=1 -l place=scatter",
        "-l select=100:ncpus=24:node_filter=model==has.else.model==bro -l place=scatter",
    ]
    site.shell(["qsub -l select=210:ncpus=24:model=has,walltime=10:00:00 -- /bin/sleep 9999"])
    for options in ways:
        since = site.log_size()
        short = site.shell(["qsub -k oe -R oe -l select=120:ncpus=28:model=bro,walltime=45 -- /bin/sleep 40"]).strip()
        time.sleep(20)
        job = site.shell([f"qsub {options} -l walltime=1:00:00 -- /bin/sleep 999"]).strip()
        later = site.shell(["qsub -l select=30:ncpus=28:model=bro,walltime=1:00:00 -- /bin/sleep 999"] * 3).split()
        site.until(lambda job=job, since=since: f";{job};Job Run" in site.log(since=since), 120)
        log = site.log(since=since)
        seconds = logged_at(log, f";{job};Job Run") - logged_at(log, f";{short};Exit_status")
        print(f"qsub {options}\n  started {seconds:.2f} s after bro came free", flush=True)
        site.commands.run("qdel", "-Wforce", *later, job)


def spare(site):
    """A plain job, with `spare.plain_jobs` and without, in turns."""
    times = {False: [], True: []}
    for is_on in (False, True) * 3:
        site.install(spare={"filters": ["ngpus>0", "bigmem"], "plain_jobs": is_on})
        time.sleep(5)
        times[is_on] += [started(site, "-l select=4:ncpus=24")[0] for _ in range(11)][1:]
    compared(
        "From qsub to the start of a plain job",
        {"spare off": _in_ms(times[False]), "spare on": _in_ms(times[True])},
        "spare off",
    )
    for options in ("-l select=206:ncpus=24", "-l select=1:ngpus=1", "-l select=1:mem=400gb"):
        seconds, job = started(site, options)
        print(f"qsub {options}\n  started after {seconds:.2f} s on {_used(job)}", flush=True)
    site.install()


def _in_ms(times):
    return [1000 * each for each in times]


def _used(job):
    return " ".join(fold(set(re.findall(r"[(+]([^():+]+):", job["exec_vnode"]))))


def readme(site):
    """The README's examples."""
    with open("README.md") as page:
        examples = re.findall(r"(?m)^qsub (.*) job\.sh$", page.read())
    for options in ["-l select=320:ncpus=16 -l place=scatter", *examples]:
        seconds, job = started(site, options)
        print(f"qsub {options} job.sh\n  select={job['Resource_List.select']}")
        print(f"  started after {seconds:.2f} s on {_used(job)}", flush=True)
        time.sleep(3)


PARTS = {part.__name__: part for part in (new_filters, burst, flood)}
# These take the cluster of --example, and a run of their own.
ON_THE_EXAMPLE = {part.__name__: part for part in (readme, busy, spare)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=[*PARTS, *ON_THE_EXAMPLE])
    parser.add_argument("--vnodes", type=int, default=1000)
    options = parser.parse_args()
    with bench() as site:
        if set(options.parts) <= set(ON_THE_EXAMPLE):
            _example_cluster(site)
            for name in options.parts:
                ON_THE_EXAMPLE[name](site)
            return
        site.declare(vnodes(options.vnodes))
        with stalls() as waits:
            site.install(aliases={"odd": "model==bro or model==san"})
        print(f"The first install's longest stall: {max(waits):.2f} s", flush=True)
        for name in options.parts:
            PARTS[name](site, list(vnodes(options.vnodes)))


if __name__ == "__main__":
    main()
