"""`nodefilter report` on a million records: `python -m benchmarks.report`. It needs no PBS.

The records are those of the tests' sample, with other users, times, sizes and filters.
"""

import argparse
import random
import re
import tempfile
from pathlib import Path

from .measuring import ROOT, checkouts, measure

SAMPLE = ROOT / "tests" / "data" / "accounting.txt"


def few(generator, _):
    return f"model==bro.else.host!=n{generator.randrange(2000)}"


def numbered(_, job):
    return f"model==bro.else.host!=n{job}"


def shapeless(generator, _):
    """Hardly any two differ only in their values, so nearly each has to be parsed."""
    names = generator.sample(["mem", "ncpus", "ngpus", "ghz", "host", "model", "switch", "rack", "os_version"], 4)
    first, *others = (f"{name}{generator.choice(['==', '!=', '<', '>='])}{generator.randrange(99)}" for name in names)
    return first + "".join(generator.choice([".and.", ".or."]) + each for each in others)


# The kinds of record that each job has, the share of jobs with a filter, and what makes the filter.
LOGS = {
    "usual": ("QSE", 1 / 3, few),
    "numbered": ("QSE", 1, numbered),
    "shapeless": ("QSE", 1, shapeless),
    "ends": ("E", 1, numbered),
}


def write_log(path, records, kinds, share, make_filter):
    generator = random.Random(1)
    lines = [line for line in SAMPLE.read_text().splitlines(keepends=True) if ";25." in line]
    text = "".join(next(line for line in lines if f";{kind};" in line) for kind in kinds)
    text = text.replace("user=pbsuser", "user=u{user}").replace(";25.", ";{job}.")
    text = text.replace(" Resource_List.nodect", "{ours} Resource_List.nodect")
    template = re.sub(r"\b(qtime|start|(?<=List\.)ncpus)=\d+", r"\1={\1}", text)
    with path.open("w") as file:
        for job in range(records // len(kinds)):
            ours = ""
            if generator.random() < share:
                request = f"v=1&select=2:ncpus=8:node_filter={make_filter(generator, job)}&wait={job}"
                plan = f"v=1/since={job}/chunk=1/else={job % 2 + 1}"
                ours = f" Resource_List.nf_plan={plan} Resource_List.nf_request={request}"
            queued = 1_700_000_000 + job
            times = {"qtime": queued, "start": queued + generator.randrange(50_000)}
            cores = 2 ** generator.randrange(12)
            file.write(template.format(job=job, user=generator.randrange(500), ours=ours, ncpus=cores, **times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", default=list(LOGS), metavar="LOG", help=f"any of: {', '.join(LOGS)}")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--beside", metavar="COMMIT", help="measure this commit too")
    options = parser.parse_args()
    with checkouts(options.beside) as sides, tempfile.TemporaryDirectory() as folder:
        for name in options.logs:
            path = Path(folder, "log")
            write_log(path, options.records, *LOGS[name])
            print(f"{name}: {options.records:,} records, {path.stat().st_size / 1e6:.0f} MB")
            for side, checkout in sides.items():
                run = measure(["report", "--json", path], checkout)
                jobs = re.search(r'"jobs": (\{.*?\})', run.head).group(1)
                print(f"  {side}: {run}, {jobs}", flush=True)


if __name__ == "__main__":
    main()
