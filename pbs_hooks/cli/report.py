"""The command `report`."""

import argparse
import contextlib
import itertools
import json
import sqlite3
from typing import Any, Dict, Iterator, List, Optional

from nodefilter.errors import Error, excerpt, plural, printable
from pbs_hooks.deploy.accounting import Reader
from pbs_hooks.deploy.tally import Tally
from pbs_hooks.deploy.usage import Usage
from pbs_hooks.deploy.uses import CHOICES, EXCLUDED, FILTERS, KEYS, TOPICS
from placement.explain.tables import Row, Section, number

from .logs import files_among, lines_of, progress_bar
from .terminal import style

_TITLES = {FILTERS: "Filters", KEYS: "Keys", CHOICES: "What jobs got", EXCLUDED: "Excluded hosts"}
_MOST_ROWS = 10
_MOST_USERS = 3
_ENTRIES_AT_ONCE = 1000
_GIVE = "Give PBS_HOME/server_priv/accounting or its files, as PBS wrote them or packed as .gz, .xz or .bz2."


def report(options: argparse.Namespace) -> int:
    """Say from accounting logs who used what, and how long they waited."""
    try:
        with contextlib.closing(Tally()) as tally:
            usage = Usage(tally)
            reader = _read(files_among(options.files), usage)
            counts = {"records": reader.records, "skipped": reader.skipped, "jobs": usage.jobs()}
            summary = {**counts, **usage.waits(reader.dependent)}
            if options.json:
                _print_json(summary, tally)
            else:
                print("\n".join(_text(summary, tally, reader.first_skipped)))
    except sqlite3.OperationalError as error:
        raise Error(f"cannot keep the counts in a temporary file: {error}. Set TMPDIR to a folder with room.") from None
    return 0


def _read(names: List[str], usage: Usage) -> Reader:
    reader = Reader()
    with progress_bar(names) as bar:
        for name in names:
            records, skipped = reader.records + reader.repeated, reader.skipped
            shown = "standard input" if name == "-" else name
            for job in reader.ended_jobs(lines_of(name, bar), shown):
                usage.add(job)
            if reader.records + reader.repeated == records and reader.skipped > skipped:
                raise Error(f"no line is an accounting record. Leave out {shown}. {_GIVE}")
    if not reader.records:
        raise Error(f"no line is an accounting record. {_GIVE}")
    return reader


def _print_json(summary: Dict[str, Any], tally: Tally) -> None:
    """Print one object, piece by piece, as its lists can have millions of entries."""
    print(json.dumps(summary)[:-1], end="")
    for topic in TOPICS:
        print(f', "{topic}": [', end="")
        entries = ({"name": name, "jobs": jobs, "users": users} for name, jobs, users in tally.ranked(topic))
        separator = ""
        while True:
            batch = list(itertools.islice(entries, _ENTRIES_AT_ONCE))
            if not batch:
                break
            print(separator + json.dumps(batch)[1:-1], end="")
            separator = ", "
        print("]", end="")
    print("}")


def _text(summary: Dict[str, Any], tally: Tally, first_skipped: Optional[str]) -> Iterator[str]:
    jobs = summary["jobs"]
    yield f"{plural(sum(jobs.values()), 'job')} ended, {jobs['using']:,} of them with nodefilter."
    if first_skipped:
        yield f"Skipped as cut or foreign: {plural(summary['skipped'], 'line')}. The first is {first_skipped}."
    if jobs["unreadable"]:
        yield f"Left out, as their request is damaged or from a later release: {plural(jobs['unreadable'], 'job')}."
    tables = {title: _ranking(tally, topic) for topic, title in _TITLES.items()}
    tables["Waits, from entering the queue to the start"] = _waits(summary)
    for title, rows in tables.items():
        # The first row has the headings.
        if len(rows) > 1:
            yield ""
            yield from Section(title, (rows,)).lines(style())


def _ranking(tally: Tally, topic: str) -> List[Row]:
    rows: List[Row] = [["", number("jobs"), number("users"), ""]]
    for each in itertools.islice(tally.ranked(topic), _MOST_ROWS):
        names = sorted(each.users, key=lambda name: (-each.users[name], name))
        users = " ".join(names[:_MOST_USERS]) + (" ..." if len(names) > _MOST_USERS else "")
        rows.append([excerpt(each.name, 70), number(each.jobs), number(len(each.users)), printable(users)])
    more = tally.size(topic) - _MOST_ROWS
    if more > 0:
        rows.append([f"and {more:,} more, in --json"])
    return rows


def _waits(summary: Dict[str, Any]) -> List[Row]:
    sizes = {"{}-{}".format(*size["cores"]): size for size in summary["waits"]}
    unknown = summary["waits_of_unknown_size"]
    if any(each["jobs"] for each in unknown.values()):
        sizes["unknown"] = unknown
    rows: List[Row] = [list(map(number, ["cores", "nodefilter", "median", "95%", "plain", "median", "95%"]))]
    for cores, size in sizes.items():
        cells = [cores]
        for waits in (size["using"], size["plain"]):
            cells += [f"{waits['jobs']:,}", _duration(waits["median"]), _duration(waits["p95"])]
        rows.append(list(map(number, cells)))
    return rows


def _duration(seconds: Optional[int]) -> str:
    return "-" if seconds is None else f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
