"""Whether the suggestions that say "now" do start, on a busy test server: `python -m benchmarks.sooner [JOBS [SEED]]`.

The site has long jobs, top jobs, a reservation, an offline host, a queue with defaults and limits, and a hook of its
own. Each generated job that has to wait is given to `check`, and each "now" is submitted. The job itself is then
submitted and given to `why`, and the first qalter that says "now" is run.
"""

import collections
import contextlib
import io
import json
import random
import shlex
import sys
import time
from unittest import mock

from pbs_hooks import cli
from pbs_hooks.testkit import TEST_USER, TEST_USER1

from .generated import request, small_cluster
from .live import bench

SITE_HOOK = "import pbs\npbs.event().job.Account_Name = 'site'\n"
WALLTIMES = ["00:20:00", "1:00:00", "3:00:00", "8:00:00"]
KINDS = ("walltime", "drop", "take", "chunk")
SECONDS_TO_START = 20
SLEEP = "-- /bin/sleep 9999"


def main():
    jobs, seed = (int(each) for each in (*sys.argv[1:], *("50", "1")[len(sys.argv[1:]) :]))
    generator = random.Random(seed)
    counts = collections.Counter()
    with bench() as site, mock.patch("getpass.getuser", lambda: TEST_USER):
        make_busy(site, generator)
        while counts["jobs that wait"] < jobs:
            options = generated(generator)
            answer = ask("check", "--json", "--", *shlex.split(options))
            if answer["accepted"] and not answer["now"]:
                counts["jobs that wait"] += 1
                counts["with a suggestion"] += bool(answer["sooner"])
                counts["suggestions for later"] += sum(not each["now"] for each in answer["sooner"])
                counts.update(submit_each(site, options, answer["sooner"]))
                counts.update(alter(site, options))
        print(json.dumps(counts, indent=2, sort_keys=True), flush=True)


def generated(generator):
    made = request(generator, 6)
    options = made.plain_options if generator.random() < 0.15 else made.options
    return f"{options} -l walltime={generator.choice(WALLTIMES)}"


def ask(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        cli.main(list(arguments))
    return json.loads(out.getvalue())


def make_busy(site, generator):
    site.declare(small_cluster(2))
    folder = site.server.home / "sched_priv"
    with (folder / "sched_config").open("a") as config:
        config.write("strict_ordering: True ALL\n")
    site.shell([f"kill -HUP $(cat {folder}/sched.lock)"], "root")
    site.qmgr(
        "set node ivy03 state = offline",
        "set server backfill_depth = 2",
        "set queue workq resources_default.walltime = 02:00:00",
        "set queue workq default_chunk.mem = 1gb",
        "set queue workq resources_max.ncpus = 400",
        f"set queue workq max_run_res.ncpus = [u:{TEST_USER}=200]",
    )
    site.server.create_import_hook("site", {"event": "queuejob", "order": 5}, SITE_HOOK)
    site.install(period=2, environment={"enabled": False})
    begins = time.strftime("%Y%m%d%H%M", time.localtime(time.time() + 5400))
    lines = [f"pbs_rsub -R {begins} -D 7200 -l select=3:ncpus=20:model=ivy"]
    for model, cores in (("san", 16), ("ivy", 20), ("has", 24), ("bro", 28), ("rom", 16)) * 3:
        chunks = f"{generator.randint(1, 2)}:ncpus={generator.choice([cores, cores, cores // 2])}:model={model}"
        lines.append(f"qsub -l select={chunks},place=scatter,walltime={generator.choice(WALLTIMES[1:])} {SLEEP}")
    # These two become top jobs.
    lines.append(f"qsub -l select=7:ncpus=24:model=has,place=scatter,walltime=4:00:00 {SLEEP}")
    lines.append(f"qsub -l select=9:ncpus=8:mem=20gb:model=san,place=scatter:excl,walltime=4:00:00 {SLEEP}")
    site.shell(lines, TEST_USER1)
    site.until(lambda: all("comment" in each for each in site.jobs().values()), 60)
    time.sleep(4)
    top_jobs = sum("estimated.start_time" in each for each in site.jobs().values())
    print(f"{site.count('-s', 'R')} jobs run, and {top_jobs} top jobs wait", flush=True)


def submit_each(site, original, suggestions):
    for each in suggestions:
        if each["now"]:
            job = site.server.shell(f"qsub {each['options']} {SLEEP}", TEST_USER).stdout.strip()
            yield f"qsub: {fate(site, job, original, each)}"
            yield f"kind: {next(word for word in KINDS if word in each['change'])}"


def alter(site, options):
    job = site.server.shell(f"qsub {options} {SLEEP}", TEST_USER).stdout.strip()
    site.until(lambda: "comment" in site.jobs(job)[job], 30)
    (answer,) = ask("why", "--json", job)
    best = next((each for each in answer["sooner"] if each["now"]), None)
    if best is None:
        remove(site, job)
        return
    done = site.server.shell(best["qalter"], TEST_USER)
    print(done.stderr, end="")
    yield f"qalter: {fate(site, job, options, best, needs_cycles=True)}"


def fate(site, job, original, suggestion, needs_cycles=False):
    """Wait for the job to start, and delete it. PBS starts a cycle for a qsub, but none for a qalter."""
    if not job:
        print(f"refused: {suggestion}, for {original}")
        return "refused"
    deadline = time.time() + SECONDS_TO_START
    while site.jobs(job)[job]["job_state"] != "R" and time.time() < deadline:
        if needs_cycles:
            site.qmgr("set server scheduling = true")
        time.sleep(0.1)
    attributes = site.jobs(job)[job]
    remove(site, job)
    if attributes["job_state"] == "R":
        return "started"
    print(f"waits: {suggestion}, for {original}: {attributes.get('comment')}")
    print({key: text for key, text in attributes.items() if key.startswith(("Resource_List", "estimated"))}, flush=True)
    return "did not start"


def remove(site, job):
    """Delete a job, and wait until its vnodes are free."""
    site.commands.run("qdel", "-Wforce", job)
    site.until(lambda: job not in site.commands.run("pbsnodes", "-av"), 30)


if __name__ == "__main__":
    main()
