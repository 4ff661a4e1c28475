"""The lines at the end of a job's output: what it asked for, and what it used."""

from typing import Iterator, List, Mapping, Optional, Sequence
from urllib.parse import unquote

from nodefilter.errors import excerpt
from nodefilter.values import format_size, read_size
from placement.vnodes.folding import abridged

from .shares import Share

# PBS samples usage, so the figures of a shorter job say little.
_TELLING_SECONDS = 60
_LITTLE, _NEARLY_ALL, _TOO_MANY = 0.25, 0.95, 1.25


def _seconds(text: Optional[str]) -> int:
    return sum(int(part) * 60**place for place, part in enumerate(reversed((text or "0").split(":"))))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def report(job: str, shares: Sequence[Share], asked: Mapping[str, str], used: Mapping[str, str]) -> str:
    stored = (pair.partition("=") for pair in asked.get("nf_request", "").split("&"))
    rows = [(key, excerpt(unquote(text), 300)) for key, _, text in stored if key in ("select", "filter")]
    # A hook is shown only what the job has used on its own host.
    here = [share for share in shares if share.host == shares[0].host]
    cores, cput, wall = sum(share.ncpus for share in here), _seconds(used.get("cput")), _seconds(used.get("walltime"))
    memory, peak = sum(read_size(share.mem) or 0 for share in here), read_size(used.get("mem", "0")) or 0
    limit, busy = _seconds(asked.get("walltime")), cput / max(1, wall)
    rows += [
        ("nodes", abridged(dict.fromkeys(vnode for share in shares for vnode in share.vnodes), 300)),
        ("cores", f"{cores} asked, {busy:.1f} used on average (cput {_clock(cput)})"),
        ("memory", f"{format_size(memory) if memory else 'none'} asked, {format_size(peak)} used"),
        ("time", f"{_clock(limit) if limit else 'none'} asked, {_clock(wall)} used"),
    ]
    if len(here) < len(shares):
        rows.append(("note", f"Cores and memory are those on {shares[0].host}. For all hosts: qstat -xf {job}"))
    hints: List[str] = list(_hints(cores, busy, memory, peak, limit, wall)) if wall >= _TELLING_SECONDS else []
    lines = [f"  {name:<8}{text}" for name, text in [*rows, *(("hint", hint) for hint in hints)]]
    return "\n".join(["", f"Usage of job {job}", *lines, ""])


def _hints(cores: int, busy: float, memory: float, peak: float, limit: int, wall: int) -> Iterator[str]:
    if cores > 1 and busy < _LITTLE * cores:
        yield "Most cores were idle. Ask for fewer, or check that the program runs in parallel."
    if busy > _TOO_MANY * cores:
        yield "The job kept more cores busy than it asked for. Ask for more, or use fewer threads."
    if memory and peak < _LITTLE * memory:
        yield "Most of the memory was unused. With less, the job may start sooner."
    if memory and peak > _NEARLY_ALL * memory:
        yield "The job used nearly all of its memory, or more. Ask for more."
    if limit and wall < _LITTLE * limit:
        yield "Most of the time was unused. With a shorter walltime, the job may start sooner."
    if limit and wall > _NEARLY_ALL * limit:
        yield "The job used nearly all of its time. Ask for a longer walltime."
