"""`why --all` for 5,000 waiting jobs on 1,000 vnodes, on a test server: `python -m benchmarks.waiting`.

Every vnode is busy. The jobs come in sweeps of like jobs, and with `--sweep 1` hardly any two are alike. An earlier
commit has no --all, so it is asked about the jobs of their one owner, which gives the same table.
"""

import argparse
import random

from pbs_hooks.testkit import TEST_USER, TEST_USER1

from .clusters import MODELS, vnodes
from .live import bench
from .measuring import checkouts, measure, median_run

AS_THE_OWNER = f"import getpass; getpass.getuser = lambda: {TEST_USER!r}; "
WITHOUT_SOONER = "import pbs_hooks.cli.check as c; c.suggestions = lambda *given: []; "
WAITS = ["-l", "select=60:ncpus=24:node_filter=model==bro.and.mem.ge.100gb", "-l", "place=scatter,walltime=4:00:00"]
PBS_COMMANDS = "import subprocess; [subprocess.run(each, stdout=subprocess.DEVNULL) for each in {}]; exit(); "


def request(generator):
    first, second = generator.sample(list(MODELS), 2)
    filters = [f"model=={first}", f"model!={first}", f"model=={first}.else.model=={second}", "mem.ge.100gb", "", ""]
    text = generator.choice([*filters, "model==pbs.same"])
    select = f"{generator.randint(1, 40)}:ncpus={generator.choice([4, 8, 16])}" + f":node_filter={text}" * bool(text)
    return f"-l 'select={select}' -l walltime={generator.randint(1, 96) * 900}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5000)
    parser.add_argument("--sweep", type=int, default=10, help="the number of jobs that are alike")
    parser.add_argument("--beside", metavar="COMMIT", help="measure this commit too")
    options = parser.parse_args()
    generator = random.Random(1)
    with bench() as site, checkouts(options.beside) as sides:
        site.declare(vnodes(1000))
        site.install(period=3600, environment={"enabled": False})
        selects = [f"50:ncpus={cores}:model={model}" for model, (cores, _) in MODELS.items()] * 4
        running = (f"-l select={select},walltime={generator.randint(1, 24)}:00:00" for select in selects)
        site.shell((f"qsub {each} -- /bin/sleep 999" for each in running), TEST_USER1)
        site.until(lambda: site.count("-s", "R") == 4 * len(MODELS), 60)
        site.qmgr("set server scheduling = false")
        site.enable("nodefilter_queuejob")
        requests = [request(generator) for _ in range(options.jobs // options.sweep)]
        site.shell(f"qsub {each} -- /bin/true" for each in requests for _ in range(options.sweep))
        print(f"{site.count('-s', 'Q'):,} jobs wait, with {len(set(requests)):,} different requests", flush=True)
        print(f"  why --all, median of 3: {median_run([measure(['why', '--all']) for _ in range(3)])}", flush=True)
        if options.beside:
            print(f"  why, {options.beside}: {measure(['why'], sides[options.beside], AS_THE_OWNER)}", flush=True)
        folder = site.commands.exec_folder / "bin"
        asked = [[str(folder / "qstat"), "-f", "-t"], [str(folder / "pbsnodes"), "-av"]]
        print(f"  qstat and pbsnodes alone: {measure(['why'], prelude=PBS_COMMANDS.format(asked))}", flush=True)
        whole = measure(["check", "--", *WAITS])
        without = measure(["check", "--", *WAITS], prelude=WITHOUT_SOONER)
        print(f"  check, with {whole.head.count('To start')} suggestions: {whole}; without sooner: {without}")


if __name__ == "__main__":
    main()
