"""Thousands of mixed jobs run to their end, and each exec_vnode is checked by code of its own."""

import collections
import random
import sys
import time

from .generated import misplaced, request, small_cluster
from .live import bench

_BACKLOG = 250


def _fate(job, chunks, vnodes):
    if job is None:
        return "lost"
    if "exec_vnode" in job:
        return "misplaced" if misplaced(chunks, job["exec_vnode"], vnodes) else "right"
    if "Resource_List.nf_request" not in job:
        return "never started, plain"
    if job["Resource_List.place"] == "vscatter":
        return "never started, with place=vscatter"
    print(job["Resource_List.place"], "+".join(chunk.text for chunk in chunks), job["Resource_List.select"])
    return "never started, other"


def main():
    generator, vnodes, wanted = random.Random(2), small_cluster(10), int(sys.argv[1]) if sys.argv[1:] else 5300
    submitted, refused, began = {}, 0, time.time()
    with bench() as site:
        site.declare(vnodes)
        site.qmgr("set server job_history_enable = true")
        site.install(period=2, environment={"enabled": False})
        while len(submitted) < wanted:
            site.until(lambda: site.count("-s", "QW") < _BACKLOG)
            batch = [request(generator, 3) for _ in range(50)]
            lines = (f"qsub -k oe -R oe {options} -- /bin/true 2>/dev/null || echo no" for options, _ in batch)
            answers = site.shell(lines).split()
            refused += answers.count("no")
            submitted.update((job, chunks) for job, (_, chunks) in zip(answers, batch) if job != "no")
        waiting = None
        while waiting != site.count():
            waiting = site.count()
            site.until(lambda: not site.count("-s", "RWE"))
            time.sleep(25)  # A job may yet be bound anew, and start.
        jobs = site.jobs("-x")
    counts = collections.Counter(_fate(jobs.get(name), chunks, vnodes) for name, chunks in submitted.items())
    counts["refused"] = refused
    print(f"{dict(counts)} in {time.time() - began:.0f} s")
    raise SystemExit(bool(counts["lost"] or counts["misplaced"]))


if __name__ == "__main__":
    main()
