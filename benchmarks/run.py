"""$NF_RUN beside what users would do without it, on a test server with three MoMs.

    python -m benchmarks.run [REMOTE_SHELL]

It times each of the launchers on the PATH that `tests/pbs_hooks/mom/launchers.py` knows.
"""

import collections
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pbs_hooks.deploy.mom_hooks import sources_on_moms
from pbs_hooks.mom.allocation import Chunk, encode, hosts_of_ranks, own_file
from pbs_hooks.mom.hook.run_code import run_code
from pbs_hooks.testkit import PbsServer
from pbs_hooks.testkit.live import live_server
from tests.pbs_hooks.mom.jobs import output, pbs, program
from tests.pbs_hooks.mom.launchers import OPEN_MPI, installed, module
from tests.site import SMALL, Site
from tests.topologies import allocation_of, topology

from .live import Bench

JOB = "-l select=3:ncpus=2:mpiprocs=2:node_filter=model==san -l place=scatter"
# Prints a name, and the microseconds that a command has taken.
TIMED = """timed() {
    local began=${EPOCHREALTIME/./}
    "${@:2}" < /dev/null > /dev/null || echo "$1 has failed"
    echo $1 $(( ${EPOCHREALTIME/./} - began ))
}
"""
STEPS = 600


def seconds_of(site, script):
    samples = collections.defaultdict(list)
    for line in output(site, JOB, TIMED + script).splitlines():
        name, _, microseconds = line.partition(" ")
        if microseconds.isdigit():
            samples[name].append(int(microseconds) / 1e6)
        else:
            print("  !", line)
    return samples


def shown(samples):
    return f"{1000 * statistics.median(samples):.0f} ms ({1000 * min(samples):.0f} to {1000 * max(samples):.0f})"


def launches(site):
    """Six ranks of /bin/true, so that the launch is all the work. By hand they are not bound. A launcher may hang."""
    print("A launch of all ranks: by hand, and by $NF_RUN")
    for name, path in sorted(installed().items()):
        hosts = "--bind-to none" if name in OPEN_MPI else "-f $PBS_NODEFILE"
        by_hand = f"timeout -s KILL 3 {path} {hosts} -n 6 /bin/true"
        turn = f"timed hand {by_hand}; timed ours timeout -s KILL 8 $NF_RUN --mpi {path} /bin/true"
        samples = seconds_of(site, f"{module(site, name)}for n in $(seq 9); do {turn}; done")
        more = 1000 * (statistics.median(samples["ours"]) - statistics.median(samples["hand"]))
        print(f"  {name:<12}{shown(samples['hand']):>24}{shown(samples['ours']):>24}{more:+7.0f} ms", flush=True)


def steps(site):
    script = f"""
        for n in $(seq {STEPS // 6}); do cat $PBS_NODEFILE; done > hosts
        timed bare xargs -a hosts -P 6 -I HOST {pbs("pbs_tmrsh")} HOST /bin/true
        timed ours xargs -a hosts -P 6 -I HOST $NF_RUN -n 1 /bin/true
    """
    rates = [{name: STEPS / each for name, (each,) in seconds_of(site, script).items()} for _ in range(2)]
    print(f"{STEPS} steps of one rank, six at once, each second")
    for rate in rates:
        print(f"  pbs_tmrsh {rate['bare']:.0f}, $NF_RUN {rate['ours']:.0f}: {rate['ours'] / rate['bare']:.2f} times")


def throughput(site):
    """The last rank is on another host. It prints the peak memory of its supervisor, and `time` that of the command."""
    last = '[ $NF_RANK = 5 ] || exit 0; yes $(printf %79s) | head -c ${1}M; grep VmHWM /proc/$PPID/status >&2'
    program(site, "writing", last)
    print("Output of lines of 80 bytes from another host")
    for label in ("", "--label"):
        for megabytes in (100, 1000):
            command = f"/usr/bin/time -f '%e %M' $NF_RUN --mpi none {label} ./writing {megabytes} | cat > /dev/null"
            *_, supervisor, _, seconds, own = output(site, JOB, command).split()
            rate = megabytes * 2**20 / 1e6 / float(seconds)
            print(f"  {megabytes:>5} MB {label:<8}{rate:6.0f} MB/s, in {own} kB here and {supervisor} kB there")


def large_dry_run():
    """With this Python in the place of the hosts', and a made-up job."""
    chunks = [Chunk(f"n{n:04}", (f"n{n:04}",), 50, 50, 1) for n in range(2000)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "nodes").write_text("".join(host + "\n" for host in hosts_of_ranks(chunks)))
        allocation = allocation_of(chunks, topology(sockets=2, cores=25))._replace(nodefile=str(folder / "nodes"))
        (folder / own_file("allocation")).write_bytes(encode(allocation))
        (folder / "run").symlink_to(run_code(name, "benchmark", sources_on_moms) + "/run")
        samples = []
        for _ in range(7):
            began = time.perf_counter()
            printed = subprocess.check_output(
                [str(folder / "run"), "--dry-run", "/bin/true"], env={"PBS_JOBID": allocation.job, "PATH": "/usr/bin"}
            )
            samples.append(time.perf_counter() - began)
    print(f"--dry-run of {len(printed.splitlines()) - 1:,} ranks on 2,000 hosts: {shown(samples)}")


def main(remote_shell="ssh"):
    large_dry_run()
    with tempfile.TemporaryDirectory() as folder, live_server(Path(folder), remote_shell) as backend:
        site = Site(PbsServer(backend), None, is_live=True)
        site.add(SMALL)
        Bench(site.server).install(period=600)
        for measure in (launches, steps, throughput):
            measure(site)


if __name__ == "__main__":
    main(*sys.argv[1:])
