"""The mean wait of jobs that need one model, when one trace is replayed in each way of asking for that."""

import random
import statistics
import time

from .live import bench

_MODELS, _NODES, _SECONDS, _LOAD = ("san", "ivy", "has", "bro"), 12, 150, 0.85
WAYS = {
    "place=group=model": "-l select={nodes}:ncpus=16 -l place=scatter:group=model",
    "model==pbs.same": "-l select={nodes}:ncpus=16:node_filter=model==pbs.same -l place=scatter",
    "one model by name": "-l select={nodes}:ncpus=16:model={model} -l place=scatter",
}


def trace():
    generator, moment = random.Random(3), 0
    while moment < _SECONDS:
        job = {
            "nodes": generator.randint(1, 8),
            "seconds": generator.randint(8, 32),
            "model": generator.choice(_MODELS),
        }
        yield moment, job
        moment += generator.expovariate(_LOAD * len(_MODELS) * _NODES / (4.5 * 20))


def replay(site, way):
    began, names = time.time(), []
    for moment, job in trace():
        time.sleep(max(0, began + moment - time.time()))
        names += site.shell([f"qsub -k oe -R oe {way.format(**job)} -- /bin/sleep {job['seconds']}"]).split()
    site.until(lambda: not site.count("-s", "QW"))
    time.sleep(3)  # A job gets its stime once the MoM has answered.
    jobs = site.jobs("-x")
    site.clear()
    return [
        time.mktime(time.strptime(jobs[name]["stime"])) - time.mktime(time.strptime(jobs[name]["ctime"]))
        for name in names
    ]


def main():
    with bench() as site:
        site.declare(
            {f"{model}{n}": {"model": model, "ncpus": 16, "mem": "64gb"} for model in _MODELS for n in range(_NODES)}
        )
        site.qmgr("set server job_history_enable = true")
        site.install(period=1, environment={"enabled": False})
        baseline = None
        for name, way in WAYS.items():
            time.sleep(3)
            waits = replay(site, way)
            mean = statistics.mean(waits)
            baseline = baseline or mean
            print(f"{name:<20}{len(waits)} jobs, mean wait {mean:5.1f} s{mean / baseline:6.2f}", flush=True)


if __name__ == "__main__":
    main()
