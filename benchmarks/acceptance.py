"""Whether `nodefilter check` and the real qsub agree on taking generated command lines and scripts."""

import collections
import contextlib
import io
import os
import random
import shlex
import sys
from unittest import mock

from pbs_hooks import cli
from pbs_hooks.testkit import TEST_USER, TEST_USER1

from .generated import small_cluster
from .live import bench

# For each option, values that people write, and then some that they get wrong. Which is which is for PBS to say.
OPTIONS = {
    "-a": ("2359 01011200 203001011200.30 3012241200", "2500 12:00 tomorrow 1260 13011200 120 1200.7"),
    "-A": ("physics a/b 1234 x.y-z", "'my project' a,b"),
    "-c": ("n s c c=10 w w=5", "u c=0 c= x enabled c=1m"),
    "-e": ("err.txt /tmp/e logs/ '$PBS_JOBID.err' 'a b'", "'$HOST:e' \u00e9.err a_b:c"),
    "-o": ("out.txt /tmp/ a/b:c", "'' ' '"),
    "-j": ("oe eo n", "o y OE oen"),
    "-J": ("1-3 0-9:2 1-4%2 2-100:7", "1 1-1 5-2 1-3:0 1,2,3 a-b 1-20000 1-3% 1-3%x"),
    "-k": ("o e oe eo n oed doe", "d on x y"),
    "-m": ("n a abe be ae", "j aj s ALL a,b an"),
    "-M": ("a@b.org a@b.org,c@d.org me", "a@ @b 'a b' a@b, a#b"),
    "-N": ("job run_1 1st a.b-c+d", "run/1 'my job' a:b '$NAME' a,b [x] " + "n" * 231),
    "-p": ("0 -1024 1023 +5", "1024 -2000 high 1.5"),
    "-P": ("proj a.b 'a b'", "a/b a,b a:b a+b"),
    "-q": ("workq short route", "nosuch closed private routed Workq a#b " + "q" * 16),
    "-r": ("y n", "yes Y 0"),
    "-R": ("o e oe", "n x"),
    "-S": ("/bin/bash /bin/sh", "bash /bin/a,/bin/b '/bin/bash -l'"),
    "-u": (TEST_USER, f"{TEST_USER1} nosuch"),
    "-v": ("A=1 A=1,B=2 HOME 'A=a b' A= A=1,", 'NOSUCH A=1,NOSUCH =1 A=1,,B=2 "A=\'x"'),
    "-W": (
        f"umask=022 sandbox=PRIVATE group_list={TEST_USER} depend=on:2 run_count=1 block=false umask=7,sandbox=home "
        "tolerate_node_failures=all release_nodes_on_stageout=true stageout=a@localhost:/tmp/a project=x",
        "umask=rw sandbox=tmp group_list=nosuch group_list=root depend=afterok depend=afterok:999999 depend=later:1 "
        "x=y x=NACCESSPOLICY:SINGLEJOB block=maybe stagein=a umask umask=7, run_count=-1 max_run_subjobs=2 job_state=R",
    ),
}
RESOURCES = (
    "walltime=1:00:00 walltime=600 walltime=10:00 walltime=0:90:00 walltime=10.5 cput=1:00 pmem=1gb file=1G nice=5 "
    "software=x licences=2 label=a.b WALLTIME=60 min_walltime=60 mem=1gb ncpus=2 nodes=2:ppn=2 nodes=1 place=scatter "
    "place=free:excl place=pack:shared place=group=model node_filter=bigmem nfilter=ncpus.gt.4 node_filter_wait=60",
    "wallime=1:00:00 walltime=1h walltime=1:00:00:00 walltime=1-00:00:00 walltime=-5 walltime= walltime mem=1.5gb "
    "mem=4GiB mem=gb ncpus=two ncpus=-1 licences=x licences=1.5 secret=1 soft_walltime=60 nodect=2 max_walltime=60 "
    "node_fitler=bigmem ranks=4 nf_plan=x nf_set=s1 place=spread place=pack:scatter place=group=ncpus place=group "
    "place=excl:shared place=group=nosuch place=scatter: gpus=1 procs=4 h_rt=1:00 nodes=a=b nodes=0 nodes=2:gpus=1 "
    "walltime=30:00:00 bigmem=yes node_filter=modle==bro node_filter=model!=Has node_filter_wait=soon pmem=1x",
)
COUNTS = ("1: 2: 3:", "0: -1: two: 1.5: 2-4: :")
FIELDS = (
    "ncpus=1 ncpus=4 mem=1gb mem=500MB mem=2G mpiprocs=1 ompthreads=1 model=bro bigmem=false arch=linux "
    "node_filter=ncpus.gt.4 node_filter=model!=san node_filter=model==pbs.same mem_per_core=1gb",
    "ncpu=4 ncpus=1.5 ncpus= ncpus ncpus=-1 mem=1.5gb mem=1gib ppn=4 walltime=60 bigmem=yes nf_set=s1234567 "
    "nf_set=s1 host!=san1 model==bro mem>1gb licences=1 secret=1 nchunk=2 place=scatter "
    "node_filter= node_filter=ncpus.gt node_filter=host!=SAN01 ncpus=2-4 model= ranks=x",
)
ODD_LINE_ENDS = (" # why", "#why", " extra", " -h", "\t", " \\\n -j oe", " '", "", "")
SETTINGS = """
create resource licences type=long
create resource label type=string
create resource secret type=string,flag=r
create queue short queue_type=e,enabled=true,started=true,resources_max.walltime=02:00:00,resources_max.ncpus=8
create queue closed queue_type=e,enabled=false
create queue private queue_type=e,enabled=true,acl_user_enable=true,acl_users=nobody
create queue routed queue_type=e,enabled=true,from_route_only=true,resources_max.walltime=24:00:00
create queue route queue_type=r,started=true,route_destinations="private,short,routed"
set queue route enabled=true
set server scheduling = false
"""
_WRONG = 0.12
# PBS takes a plain job that can never run. So for such a job "No" is no claim about qsub.
_NEVER = ("can never run", "No: no vnode has", "would never start")
_DELETED = ("No: no destination", "No: the server would delete the job")


def pick(generator, values):
    usual, wrong = values
    return generator.choice(shlex.split(wrong if generator.random() < _WRONG else usual))


def select(generator):
    def chunk():
        return pick(generator, COUNTS) + ":".join(pick(generator, FIELDS) for _ in range(generator.randint(1, 2)))

    return "select=" + "+".join(chunk() for _ in range(generator.randint(1, 2)))


def options(generator):
    chosen = [
        (name, pick(generator, OPTIONS[name])) for name in generator.sample(list(OPTIONS), generator.randint(0, 3))
    ]
    lists = [pick(generator, RESOURCES) for _ in range(generator.randint(0, 2))]
    lists += [select(generator)] if generator.random() < 0.6 else []
    if len(lists) > 1 and generator.random() < 0.3:
        lists = [",".join(lists)]
    chosen += [("-l", each) for each in lists]
    generator.shuffle(chosen)
    return chosen


def case(generator):
    """The arguments, and the script. Half of the cases have some or all of their options in #PBS lines."""
    chosen = options(generator)
    typed = len(chosen) if generator.random() < 0.5 else generator.randint(0, len(chosen) // 2)
    lines = []
    for name, value in chosen[typed:]:
        is_odd = generator.random() < _WRONG
        written = value if is_odd else shlex.quote(value)
        lines.append(f"#PBS {name} {written}{generator.choice(ODD_LINE_ENDS) if is_odd else ''}\n")
    return [word for pair in chosen[:typed] for word in pair], "".join(["#!/bin/sh\n", *lines, "true\n"])


def checked(arguments):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed), mock.patch.dict(
        os.environ, LOGNAME=TEST_USER
    ):
        status = cli.main(["check", "--", *arguments])
    return status == 0, printed.getvalue()


def main():
    number = int(sys.argv[1]) if sys.argv[1:] else 1500
    generator = random.Random(int(sys.argv[2]) if sys.argv[2:] else 1)
    counts = collections.Counter()
    with bench() as site:
        site.declare(small_cluster())
        site.qmgr(*SETTINGS.strip().splitlines())
        site.install(period=600, environment={"enabled": False})
        live = cli.sources.read_live(site.commands)
        work = cli.check.read_work(site.commands, live.settings)
        path = site.server.workdir / "job.sh"
        # Asking the server again for each case would use up the host's reserved ports.
        with mock.patch("pbs_hooks.cli.sources.read_live", return_value=live), mock.patch(
            "pbs_hooks.cli.check.read_work", return_value=work
        ):
            for _ in range(number):
                arguments, script = case(generator)
                path.write_text(script)
                counts[compare(site, [*arguments, str(path)], script)] += 1
    print(dict(counts))
    raise SystemExit(bool(counts["disagree"]))


def _is_deleted(site, job):
    """The server deletes such a job a moment later, or at its start time."""
    listed = site.server.shell(f"sleep 1; qstat -f {job}", TEST_USER)
    return listed.returncode != 0 or "queue = route\n" in listed.stdout


def compare(site, arguments, script):
    is_yes, answer = checked(arguments)
    line = "qsub " + " ".join(map(shlex.quote, arguments))
    done = site.server.shell(f"sleep 0.1; {line}", TEST_USER)
    if is_yes == (done.returncode == 0):
        return "both take it" if is_yes else "both refuse it"
    if answer.startswith(_DELETED) and _is_deleted(site, done.stdout.strip()):
        return "qsub takes it, and the server then deletes it, as check says"
    if not is_yes and any(words in answer.splitlines()[0] for words in _NEVER) and "node_filter" not in line + script:
        return "qsub takes it, and check says that it could never run"
    said = (done.stderr or done.stdout).strip().splitlines()[0]
    print(f"{line}\n  {script.splitlines()[1:-1]}\n  qsub: {said}\n  check: {answer.splitlines()[0]}", flush=True)
    return "disagree"


if __name__ == "__main__":
    main()
