"""The jobs that `waits` replays: generated, or read from a file in the Standard Workload Format (SWF)."""

import math
import random

import attr

from nodefilter.errors import Error, excerpt

MODELS = ("san", "ivy", "has", "bro")
NODES_OF_A_MODEL = 16
LOAD = 0.9
# A trace is sped up or slowed down to this, so that a replay does not last through many lives of the period's child.
MEAN_GAP_SECONDS = 30
# The MoM goes by the real clock, and must not end a job before the replay does.
_LEAST_WALLTIME = 30

CHOOSES = "chooses"
NAMES_A_MODEL = "names a model"
TAKES_ANY_NODES = "takes any nodes"

_SWF_FIELDS = 18
# Those that we use, by their position from 1. The format has -1 for what is not known.
_SUBMITTED, _RUN_TIME, _PROCESSORS, _REQUESTED_PROCESSORS, _REQUESTED_TIME = 2, 4, 5, 8, 9


@attr.frozen
class Work:
    """What a trace says of a job. The times are in seconds."""

    submitted: float
    nodes: int
    seconds: float
    walltime: float


@attr.frozen
class Entry(Work):
    """A job to replay. It has the `models` in the order in which it prefers them."""

    kind: str
    models: tuple


def generated(jobs, seed):
    """Sizes and run times are heavy-tailed, and walltimes are 1.2 to 3 times too long."""
    generator = random.Random(seed)
    submitted = 0
    for _ in range(jobs):
        submitted += generator.expovariate(1)
        nodes = int(generator.paretovariate(1.2)) + generator.randrange(2)
        seconds = min(90, 2 + generator.lognormvariate(2, 1))
        yield Work(submitted, nodes, seconds, seconds * generator.uniform(1.2, 3))


def read_swf(path, cores):
    """The jobs in the order of their submission, on nodes of so many cores.

    It leaves out those that never ran, and those that are smaller than a node.
    """
    found = []
    with open(str(path), encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            fields = line.partition(";")[0].split()
            try:
                found += _work_in(fields, cores) if fields else ()
            except Error as error:
                raise Error(f"{path}, line {number}: {error}") from None
    return sorted(found, key=lambda work: work.submitted)


def _work_in(fields, cores):
    if len(fields) < _SWF_FIELDS:
        raise Error(
            f"a job in SWF has {_SWF_FIELDS} fields with spaces between them, and this has {len(fields)}. "
            "Save the file as UTF-8, not compressed, and start a comment with ';'."
        )
    submitted = _number(fields, _SUBMITTED)
    seconds = _number(fields, _RUN_TIME)
    processors = _number(fields, _PROCESSORS)
    if processors <= 0:
        processors = _number(fields, _REQUESTED_PROCESSORS)
    if submitted >= 0 and seconds > 0 and processors >= cores:
        # A job may have run over its walltime, or have had none.
        walltime = max(seconds, _number(fields, _REQUESTED_TIME))
        yield Work(submitted, math.ceil(processors / cores), seconds, walltime)


def _number(fields, position):
    text = fields[position - 1]
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise Error(f"field {position} is '{excerpt(text)}'. It must be a number such as 3600, or -1 if not known.")
    return number


def slices(works, jobs):
    """One after another, each of so many jobs."""
    return [works[end - jobs : end] for end in range(jobs, len(works) + 1, jobs)]


def fitted(works, seed):
    """The jobs for our cluster, in whole seconds from 0. The gaps and the run times are each scaled by one factor.

    Half of the jobs choose a model. Of the others, half name one and half take any nodes.
    """
    works = [attr.evolve(work, nodes=min(work.nodes, NODES_OF_A_MODEL)) for work in works]
    first = works[0].submitted
    if works[-1].submitted == first:
        raise Error("all these jobs were submitted in the same second, so they give no load. Take more with --jobs.")
    length = MEAN_GAP_SECONDS * len(works)
    gap_factor = length / (works[-1].submitted - first)
    time_factor = LOAD * NODES_OF_A_MODEL * len(MODELS) * length / sum(work.nodes * work.seconds for work in works)
    generator = random.Random(seed)
    return [
        Entry(
            submitted=round((work.submitted - first) * gap_factor),
            nodes=work.nodes,
            seconds=math.ceil(work.seconds * time_factor),
            # The scheduler takes a job that has reached its walltime to need five more minutes.
            walltime=max(_LEAST_WALLTIME, math.ceil(work.walltime * time_factor) + 1),
            kind=generator.choice([CHOOSES, CHOOSES, NAMES_A_MODEL, TAKES_ANY_NODES]),
            models=tuple(generator.sample(MODELS, len(MODELS))),
        )
        for work in works
    ]
