"""One run of a job, as its MoMs have it."""

from pathlib import Path
from typing import Dict, Iterator, List, Optional

import attr

from .. import texts
from ..database import Attributes, Database, Record
from ..hosts import Host

NEVER = float("inf")


@attr.define(eq=False)
class Part:
    """What one MoM has of a run. The first is the job's mother superior, and the others are sisters.

    Each MoM has its own copy of the job's `variables`. `used` has the resources_used that its hooks have set.
    """

    run: "Run"
    host: Host
    variables: str
    used: Attributes = attr.Factory(dict)
    tasks_started: int = 0
    is_released: bool = False

    @property
    def job(self) -> Record:
        return self.run.job

    @property
    def is_first(self) -> bool:
        return self is self.run.parts[0]

    def file(self, folder: str, suffix: str = "") -> Path:
        return self.host.home / folder / (self.job.id + suffix)

    @property
    def tmpdir(self) -> Path:
        return Path(self.host.conf["PBS_TMPDIR"], f"pbs.{self.job.id}")


@attr.define(eq=False)
class Run:
    """One run of a job, on all its MoMs.

    A simulated script has the time at which it `ends`, and a real one its `pid`. Then it has an exit `status`. `failed`
    has the sisters that the job tolerates to have failed. `ending` gives the steps from the script's end until the MoMs
    have done with the job. The server has no more to do with a run that `is_discarded`.
    """

    job: Record
    parts: List[Part] = attr.Factory(list)
    failed: List[Host] = attr.Factory(list)
    ends: float = NEVER
    pid: Optional[int] = None
    status: Optional[int] = None
    cpu_seconds: float = 0
    kilobytes: int = 0
    is_aborted: bool = False
    is_discarded: bool = False
    had_sisters: bool = False
    ending: Optional[Iterator[None]] = None

    @property
    def first(self) -> Part:
        return self.parts[0]

    @property
    def sisters(self) -> List[Part]:
        return self.parts[1:]

    @property
    def tolerates_failures(self) -> bool:
        return self.job.attributes.get("tolerate_node_failures") in ("job_start", "all")


def chunk_hosts(database: Database, exec_vnode: str) -> List[Host]:
    """Return the host of each chunk of an exec_vnode."""
    return [database.host_of(group[0][0]) for group in texts.exec_chunks(exec_vnode)]


def chunk_fields(schedselect: str) -> List[Dict[str, str]]:
    """Return the resources that each chunk of a select asks for. A specification of four chunks gives four entries."""
    return [dict(fields) for count, fields in texts.chunks(schedselect) for _ in range(count)]


def rank_chunks(job: Record) -> List[int]:
    """Return the number of the chunk for each line of the job's node file.

    qrun -H may give a job fewer chunks than it asks for.
    """
    chunks = chunk_fields(job.schedselect)[: len(texts.exec_chunks(job.attributes["exec_vnode"]))]
    return [number for number, fields in enumerate(chunks) for _ in range(int(fields.get("mpiprocs", 1)))]
