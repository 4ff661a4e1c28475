"""`check` and `classes` on a saved listing, and what `sooner` adds: `python -m benchmarks.listings`. It needs no PBS.

The listing has all that `pbsnodes -av` prints. Each vnode has a MoM and a memory size of its own, two thirds of them
run a job, and one in a hundred is offline with a comment.
"""

import argparse
import random
import tempfile
import time
from pathlib import Path

from .clusters import vnodes
from .measuring import checkouts, measure, median_run

WITHOUT_SOONER = "import pbs_hooks.cli.check as c; c.suggestions = lambda *given: []; "
STARTS = ["-l", "select=100:ncpus=16:node_filter=mem.ge.100gb.and.model!=sky"]


def waits(size):
    """A job that needs more than is free, and has several things to change."""
    select = f"select={size // 8}:ncpus=24:node_filter=model==bro.and.mem.ge.100gb+4:ncpus=8:node_filter=bigmem"
    return ["-l", select, "-l", "place=scatter,walltime=4:00:00"]


def write_listing(path, size):
    generator = random.Random(1)
    with path.open("w") as file:
        for number, (name, own) in enumerate(vnodes(size).items()):
            is_busy = generator.random() < 2 / 3
            attributes = {"Mom": f"{name}.example.org", "Port": 15002, "pbs_version": "23.06.06", "ntype": "PBS"}
            attributes["state"] = "offline" if number % 100 == 7 else "job-busy" if is_busy else "free"
            attributes["pcpus"] = own["ncpus"]
            if is_busy:
                attributes["jobs"] = ", ".join(f"{number // 4}.pbs/{rank}" for rank in range(4))
            for key, value in sorted({**own, "arch": "linux", "host": name, "vnode": name}.items()):
                attributes[f"resources_available.{key}"] = value
            assigned = {"accelerator_memory": "0kb", "hbmem": "0kb", "mem": "0kb", "naccelerators": 0}
            for key, value in {**assigned, "ncpus": own["ncpus"] * is_busy, "vmem": "0kb"}.items():
                attributes[f"resources_assigned.{key}"] = value
            if number % 100 == 7:
                attributes["comment"] = f"ticket {number}"
            attributes.update(resv_enable=True, sharing="default_shared", license="l")
            attributes["last_state_change_time"] = time.ctime(1_800_000_000 + generator.randrange(10**6))
            file.write(f"{name}\n" + "".join(f"     {key} = {value}\n" for key, value in attributes.items()) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--beside", metavar="COMMIT", help="measure this commit too")
    options = parser.parse_args()
    with checkouts(options.beside) as sides, tempfile.TemporaryDirectory() as folder:
        for size in options.sizes:
            path = Path(folder, "nodes")
            write_listing(path, size)
            turns = 3 if size <= 10_000 else 1
            print(f"{size:,} vnodes, {path.stat().st_size / 1e6:.0f} MB, median of {turns}")
            for arguments in (["check", "--nodes", path, "--", *STARTS], ["classes", "--nodes", path]):
                runs = [[measure(arguments, each) for each in sides.values()] for _ in range(turns)]
                for name, own in zip(sides, zip(*runs)):
                    print(f"  {arguments[0]}, {name}: {median_run(own)}", flush=True)
            arguments = ["check", "--nodes", path, "--", *waits(size)]
            runs = [(measure(arguments), measure(arguments, prelude=WITHOUT_SOONER)) for _ in range(turns)]
            whole, without = map(median_run, zip(*runs))
            print(f"  check of a job that waits, with {whole.head.count('To start')} suggestions: {whole}")
            print(f"  the same without sooner: {without}; ratio {whole.seconds / without.seconds:.2f}", flush=True)


if __name__ == "__main__":
    main()
