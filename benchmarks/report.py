"""`nodefilter report` on a million records: `python -m benchmarks.report [RECORDS]`. It needs no PBS.

The records are those of the tests' sample, with other users, times, sizes and filters.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SAMPLE = Path(__file__).parent.parent / "tests" / "data" / "accounting.txt"
# The kinds of record that each job has, the share of jobs with a filter, and the number of different filters.
LOGS = {
    "as PBS writes it, a third of the jobs with one of 2,000 filters": ("QSE", 1 / 3, 2000),
    "only ends, every job with one of 2,000 filters": ("E", 1, 2000),
    "as PBS writes it, a third of the jobs each with a filter of its own": ("QSE", 1 / 3, 10**9),
}
COMMAND = "import sys; from pbs_hooks.cli import main; sys.exit(main())"


def write_log(path, records, kinds, share, filters):
    generator = random.Random(1)
    lines = [line for line in SAMPLE.read_text().splitlines(keepends=True) if ";25." in line]
    plain = [next(line for line in lines if f";{kind};" in line) for kind in kinds]
    with path.open("w") as file:
        for job in range(records // len(kinds)):
            text = "".join(plain)
            number = generator.randrange(filters)
            user = (number if generator.random() < 0.8 else job) % 500
            if generator.random() < share:
                request = f"v=1&select=2:ncpus=8:node_filter=model==bro.else.host!=n{number}&wait={job}"
                plan = f"v=1/since={job}/chunk=1/else={job % 2 + 1}"
                ours = f" Resource_List.nf_plan={plan} Resource_List.nf_request={request} Resource_List.nodect"
                text = text.replace(" Resource_List.nodect", ours)
            text = text.replace("user=pbsuser", f"user=u{user}").replace(";25.", f";{job}.")
            text = re.sub(r"qtime=\d+", f"qtime={1_700_000_000 + job}", text)
            text = re.sub(r"start=\d+", f"start={1_700_000_000 + job + generator.randrange(50_000)}", text)
            file.write(re.sub(r"List.ncpus=\d+", f"List.ncpus={2 ** generator.randrange(12)}", text))


def main():
    records = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    for name, shape in LOGS.items():
        with tempfile.TemporaryDirectory() as folder, Path(folder, "out").open("w+") as out:
            path = Path(folder, "log")
            write_log(path, records, *shape)
            began = time.perf_counter()
            process = subprocess.Popen([sys.executable, "-c", COMMAND, "report", "--json", str(path)], stdout=out)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
            seconds = time.perf_counter() - began
            out.seek(0)
            head = json.loads(out.read(400).partition(', "filters"')[0] + "}")
            size = path.stat().st_size / 1e6
            print(f"{name}: {head['records']:,} records, {size:.0f} MB, {head['jobs']}: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
