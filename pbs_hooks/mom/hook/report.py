"""The lines at the end of a job's output: what it asked for, and what it used."""

import os
from typing import Any, Dict, Iterator, Mapping, NamedTuple, Optional, Sequence, Tuple

from nodefilter.errors import excerpt
from nodefilter.values import format_size, read_size
from pbs_hooks.codec import request_fields
from placement.vnodes.folding import abridged

from ..allocation import Chunk
from .chunks import chunks_of_job
from .mom_event import MomEvent

# PBS samples usage, so the figures of a shorter job say little.
_TELLING_SECONDS = 60
_LITTLE = 0.25
_NEARLY_ALL = 0.95
_TOO_MANY = 1.25


def _seconds(text: Optional[str]) -> int:
    return sum(int(part) * 60**place for place, part in enumerate(reversed((text or "0").split(":"))))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


class _Usage(NamedTuple):
    """What was asked for on one host, each followed by what was used of it."""

    cores: int
    cput: int
    memory: float
    peak_memory: float
    walltime: int
    elapsed: int

    @property
    def busy_cores(self) -> float:
        return self.cput / max(1, self.elapsed)


def append_report(event: MomEvent) -> None:
    """PBS runs this hook as the job's owner, who may have put anything in the place of the output."""
    job = event.job
    path = job.stdout_file() if job.in_ms_mom() and not job.interactive else None
    if path:
        asked = _values(job.Resource_List, "nf_request", "walltime")
        used = _values(job.resources_used, "cput", "mem", "walltime")
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "w") as file:
            file.write(report(job.id, chunks_of_job(event.pbs), asked, used))


def _values(resources: Any, *names: str) -> Dict[str, str]:
    return {name: str(resources[name]) for name in names if resources[name] is not None}


def report(job: str, chunks: Sequence[Chunk], asked: Mapping[str, str], used: Mapping[str, str]) -> str:
    """Write the text that tells a job's owner how much of its request the job has used."""
    # A hook is shown only what the job has used on its own host.
    here = [chunk for chunk in chunks if chunk.host == chunks[0].host]
    usage = _Usage(
        cores=sum(chunk.ncpus for chunk in here),
        cput=_seconds(used.get("cput")),
        memory=1024 * sum(chunk.mem_kb for chunk in here),
        peak_memory=read_size(used.get("mem", "0")) or 0,
        walltime=_seconds(asked.get("walltime")),
        elapsed=_seconds(used.get("walltime")),
    )
    rows = list(_request_rows(asked.get("nf_request", "")))
    vnodes = dict.fromkeys(vnode for chunk in chunks for vnode in chunk.vnodes)
    rows.append(("nodes", abridged(vnodes, 300)))
    rows += _usage_rows(usage)
    if len(here) < len(chunks):
        rows.append(("note", f"Cores and memory are those on {chunks[0].host}. For all hosts: qstat -xf {job}"))
    if usage.elapsed >= _TELLING_SECONDS:
        rows += [("hint", hint) for hint in _hints(usage)]
    lines = [f"  {name:<8}{text}" for name, text in rows]
    return "\n".join(["", f"Usage of job {job}", *lines, ""])


def _request_rows(nf_request: str) -> Iterator[Tuple[str, str]]:
    for key, text in request_fields(nf_request).pairs():
        if key in ("select", "filter"):
            yield key, excerpt(text, 300)


def _usage_rows(usage: _Usage) -> Iterator[Tuple[str, str]]:
    memory = format_size(usage.memory) if usage.memory else "none"
    walltime = _clock(usage.walltime) if usage.walltime else "none"
    yield "cores", f"{usage.cores} asked, {usage.busy_cores:.1f} used on average (cput {_clock(usage.cput)})"
    yield "memory", f"{memory} asked, {format_size(usage.peak_memory)} used"
    yield "time", f"{walltime} asked, {_clock(usage.elapsed)} used"


def _hints(usage: _Usage) -> Iterator[str]:
    if usage.cores > 1 and usage.busy_cores < _LITTLE * usage.cores:
        yield "Most cores were idle. Ask for fewer, or check that the program runs in parallel."
    if usage.busy_cores > _TOO_MANY * usage.cores:
        yield "The job kept more cores busy than it asked for. Ask for more, or use fewer threads."
    if usage.memory and usage.peak_memory < _LITTLE * usage.memory:
        yield "Most of the memory was unused. With less, the job may start sooner."
    if usage.memory and usage.peak_memory > _NEARLY_ALL * usage.memory:
        yield "The job used nearly all of its memory, or more. Ask for more."
    if usage.walltime and usage.elapsed < _LITTLE * usage.walltime:
        yield "Most of the time was unused. With a shorter walltime, the job may start sooner."
    if usage.walltime and usage.elapsed > _NEARLY_ALL * usage.walltime:
        yield "The job used nearly all of its time. Ask for a longer walltime."
