"""The command `report`."""

import argparse
import gzip
import json
import os
import zlib
from typing import Any, Dict, Iterator, List, Optional, Sequence

from nodefilter.errors import Error, excerpt, plural, printable
from pbs_hooks.deploy.accounting import Reader
from pbs_hooks.deploy.usage import Usage
from pbs_hooks.deploy.uses import CHOICES, EXCLUDED, FILTERS, KEYS
from placement.explain.tables import Row, Section, number

from .terminal import style

_TITLES = {FILTERS: "Filters", KEYS: "Keys", CHOICES: "What jobs got", EXCLUDED: "Excluded hosts"}
_MOST_ROWS = 10
_MOST_USERS = 3
_BATCH = 1 << 20


def report(options: argparse.Namespace) -> int:
    reader = Reader()
    usage = Usage()
    names = list({os.path.realpath(name): name for name in options.files}.values())
    with _progress_bar(names) as bar:
        for name in names:
            for job in reader.ended_jobs(_lines(name, bar), name):
                usage.add(job)
    if not reader.records:
        raise Error(
            "no line is an accounting record. Give files of PBS_HOME/server_priv/accounting, as PBS wrote them."
        )
    summary = {"records": reader.records, "skipped": reader.skipped, **usage.summary()}
    print(json.dumps(summary) if options.json else "\n".join(_text(summary, reader.first_skipped)))
    return 0


def _progress_bar(names: Sequence[str]) -> Any:
    """On a terminal only. The library is slow to load, and no other command needs it."""
    from tqdm import tqdm

    has_size = all(os.path.isfile(name) and not name.endswith(".gz") for name in names)
    total = sum(map(os.path.getsize, names)) if has_size else None
    return tqdm(total=total, unit="B", unit_scale=True, leave=False, disable=None)


def _lines(name: str, bar: Any) -> Iterator[str]:
    opener: Any = gzip.open if name.endswith(".gz") else open
    try:
        with opener(name, "rt", encoding="utf-8-sig", errors="replace") as file:
            for batch in iter(lambda: file.readlines(_BATCH), []):
                bar.update(sum(map(len, batch)))
                yield from batch
    except (OSError, EOFError, zlib.error) as error:
        raise Error(f"cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def _text(summary: Dict[str, Any], first_skipped: Optional[str]) -> Iterator[str]:
    jobs = summary["jobs"]
    yield f"{plural(sum(jobs.values()), 'job')} ended, {jobs['using']:,} of them with nodefilter."
    if first_skipped:
        yield f"Skipped as cut or foreign: {plural(summary['skipped'], 'line')}. The first is {first_skipped}."
    if jobs["unreadable"]:
        yield f"Left out, as their request is damaged or from a later release: {plural(jobs['unreadable'], 'job')}."
    sections = [Section(title, (_ranking(summary[topic]),)) for topic, title in _TITLES.items() if summary[topic]]
    if summary["waits"]:
        sections.append(Section("Waits, from entering the queue to the start", (_waits(summary["waits"]),)))
    for section in sections:
        yield ""
        yield from section.lines(style())


def _ranking(entries: List[Dict[str, Any]]) -> List[Row]:
    rows: List[Row] = [["", number("jobs"), number("users"), ""]]
    for each in entries[:_MOST_ROWS]:
        names = sorted(each["users"], key=each["users"].get, reverse=True)
        users = " ".join(names[:_MOST_USERS]) + (" ..." if len(names) > _MOST_USERS else "")
        rows.append([excerpt(each["name"], 70), number(each["jobs"]), number(len(each["users"])), printable(users)])
    if len(entries) > _MOST_ROWS:
        rows.append([f"and {len(entries) - _MOST_ROWS:,} more, in --json"])
    return rows


def _waits(sizes: List[Dict[str, Any]]) -> List[Row]:
    rows: List[Row] = [list(map(number, ["cores", "nodefilter", "median", "95%", "plain", "median", "95%"]))]
    for size in sizes:
        cells = ["{}-{}".format(*size["cores"])]
        for waits in (size["using"], size["plain"]):
            cells += [f"{waits['jobs']:,}", _duration(waits["median"]), _duration(waits["p95"])]
        rows.append(list(map(number, cells)))
    return rows


def _duration(seconds: Optional[int]) -> str:
    return "-" if seconds is None else f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
