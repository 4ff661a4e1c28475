"""Reading `select2`, `walltime2` and the others, and checking them for PBS."""

from typing import Mapping, Sequence, Tuple

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.acceptance import check_chunks
from pbs_hooks.job.alternatives import options_of
from pbs_hooks.job.record import Record
from pbs_hooks.server.times import read_duration
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.planner.plan import plan
from placement.request.request import WholeAlternative
from placement.request.select import LATER_SELECTS, LATER_WALLTIMES, Chunk


def read_alternatives(resources: Mapping[str, str]) -> Tuple[WholeAlternative, ...]:
    """Read a job's whole alternatives, with its own select as the first. A job without `select2` gives none."""
    if not any(map(resources.get, (*LATER_SELECTS, *LATER_WALLTIMES))):
        return ()
    if resources.get("min_walltime"):
        raise Error("select2= does not go with min_walltime=. Give each alternative a walltime.")
    alternatives = []
    missing = ""
    for select, walltime in zip(("select", *LATER_SELECTS), ("walltime", *LATER_WALLTIMES)):
        given = [key for key in (select, walltime) if resources.get(key)]
        if not resources.get(select):
            missing = missing or select
        if missing and given and given != ["walltime"]:
            raise Error(f"{given[0]}= is given without {missing}=. Each alternative needs its chunks, in turn.")
        if walltime in given and read_duration(resources[walltime]) is None:
            raise Error(f"{walltime}={excerpt(resources[walltime])} is not a time. Write it like {walltime}=01:30:00.")
        if not missing:
            alternatives.append(WholeAlternative(resources[select], resources.get(walltime) or None))
    return tuple(alternatives)


def check_alternatives(record: Record, site: Site, now: int) -> None:
    """Raise `Error` if PBS would refuse any of a job's whole alternatives.

    To PBS `select2` is only a string, so it would not refuse one until the job is to get it.
    """
    options = options_of(record, site, now) if record.request.alternatives else ()
    for key, option in zip(("select", *LATER_SELECTS), options):
        try:
            _check_as_a_select([spec.chunk for spec in option.specs], site.cluster)
        except Error as error:
            raise Error(f"{key}: {error}" if option.number else str(error)) from None
        found = plan(option.specs, option.request.filters, option.context)
        for fault in () if found.never else option.faults(found):
            raise Error(f"{key}: PBS would refuse the job for the queue {record.queue.name}: {fault}.")


def _check_as_a_select(chunks: Sequence[Chunk], cluster: Cluster) -> None:
    for field in (field for chunk in chunks for field in chunk.fields):
        if cluster.forbids(field.key):
            raise Error(f"users may not ask for '{field.key}' in a select. Remove it.")
    check_chunks(chunks, cluster)
