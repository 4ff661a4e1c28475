"""What the launch hook adds to starting a task, beside an empty launch hook."""

import collections
import time

from pbs_hooks.deploy.mom_hooks import LAUNCH_HOOK
from pbs_hooks.names import HOOKS

from .live import EMPTY_HOOK, bench, compared

# Each pbsdsh starts a task, and so runs the launch hooks once.
JOB = "#!/bin/bash\nfor n in $(seq 13); do {folder}/bin/pbsdsh -n 0 /bin/true; echo $EPOCHREALTIME; done\n"


def main():
    samples = collections.defaultdict(list)
    with bench() as site:
        site.declare({"n1": {"model": "bro", "ncpus": 2, "mem": "4gb"}})
        site.server.create_import_hook("empty", {"event": "execjob_launch"}, EMPTY_HOOK)
        (site.server.workdir / "job.sh").write_text(JOB.format(folder=site.commands.exec_folder))
        cases = {
            "no hook": (),
            "empty hook": ["empty"],
            "layout": [LAUNCH_HOOK],
            "layout and confinement": [LAUNCH_HOOK],
        }
        for _ in range(3):
            for name, hooks in cases.items():
                site.install(period=600, confinement={"enabled": "confinement" in name})
                site.enable(*HOOKS, *hooks)
                site.server.sleep(2)
                site.shell(["qsub -j oe -o out -l select=1:mpiprocs=2:nfilter=model==pbs.same job.sh"])
                time.sleep(3)
                site.until(lambda: not site.count())
                moments = list(map(float, (site.server.workdir / "out").read_text().split()))
                samples[name] += [(after - before) * 1000 for before, after in zip(moments, moments[1:])]
    compared("Starting a task", samples, "empty hook")


if __name__ == "__main__":
    main()
