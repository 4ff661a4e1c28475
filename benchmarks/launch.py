"""What our hooks on execution hosts add to starting a job and a task, beside the same server without them."""

import collections
import time

from pbs_hooks.deploy.mom_hooks import BEGIN_HOOK, LAUNCH_HOOK
from pbs_hooks.names import HOOKS

from .live import EMPTY_HOOK, bench, compared

# It prints when it began, and then the time after each task.
JOB = """#!/bin/bash
echo $EPOCHREALTIME
for n in $(seq 9); do {folder}/bin/pbsdsh -n 0 /bin/true; echo $EPOCHREALTIME; done
"""
PLAIN = "1:ncpus=2:mpiprocs=2"
# The hooks that are on, and the select.
CASES = {
    "no hook": ((), PLAIN),
    "an empty begin hook": (["empty"], PLAIN),
    "a plain job": ([BEGIN_HOOK], PLAIN),
    "a job with a layout": ([BEGIN_HOOK], "1:mpiprocs=2:mem_per_rank=1mb"),
}
CONFINED = {"a plain job, with confinement": ([BEGIN_HOOK, LAUNCH_HOOK], PLAIN)}


def run(site, select):
    """Milliseconds from qrun to the script, and for each task."""
    job = site.shell([f"qsub -j oe -o out -l select={select} job.sh"]).strip()
    asked = float(site.shell([f"echo $EPOCHREALTIME; qrun -H '(n1:ncpus=2:mem=1gb)' {job}"], "root"))
    time.sleep(0.5)
    site.until(lambda: not site.count())
    moments = [asked, *map(float, (site.server.workdir / "out").read_text().split())]
    return [(after - before) * 1000 for before, after in zip(moments, moments[1:])]


def main():
    starts, tasks = collections.defaultdict(list), collections.defaultdict(list)
    with bench() as site:
        site.declare({"n1": {"model": "bro", "ncpus": 2, "mem": "4gb"}})
        site.server.create_import_hook("empty", {"event": "execjob_begin"}, EMPTY_HOOK)
        (site.server.workdir / "job.sh").write_text(JOB.format(folder=site.commands.exec_folder))
        site.qmgr("set server scheduling = false")
        for cases, turns in ((CASES, 3), (CONFINED, 1)):
            site.install(period=600, confinement={"enabled": cases is CONFINED})
            for name, (hooks, select) in [*cases.items()] * turns:
                site.enable(*HOOKS, *hooks)
                site.server.sleep(1.5)
                for _ in range(4):
                    start, *others = run(site, select)
                    starts[name].append(start)
                    tasks[name] += others
    compared("From qrun to the job's script", starts, "no hook")
    compared("Starting a task", tasks, "no hook")


if __name__ == "__main__":
    main()
