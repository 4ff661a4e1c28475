"""The command `status`, for people, for scripts and for Prometheus."""

import argparse
import json
import time
from typing import Iterator, List, Mapping, Sequence

import attr

from nodefilter.errors import excerpt, plural
from pbs_hooks.deploy.status import CAUSES, Status, Tagged, Waiter, read_site_status
from pbs_hooks.deploy.steps import local_server
from placement.explain.tables import Cell, Row, Section, number

from .terminal import style

_MOST_ROWS = 20


def status(options: argparse.Namespace) -> int:
    """Print the status as text, as JSON or as metrics."""
    found = read_site_status(local_server())
    if options.json:
        print(json.dumps(attr.asdict(found)))
    elif options.prometheus:
        print("\n".join(_metrics(found)))
    else:
        print("\n".join(line for section in _sections(found) for line in section.lines(style())))
    return 0


def _sections(found: Status) -> Iterator[Section]:
    yield Section(f"Vnodes: {found.vnodes:,}")
    yield Section(f"Jobs that use nodefilter: {found.jobs:,}")
    yield _tagged(f"Kinds: {len(found.kinds)}", found.kinds)
    yield _tagged(f"Other tags that are written ahead: {len(found.ahead)}", [each for each in found.ahead if each.jobs])
    yield _tagged(f"Sets: {len(found.sets)} of at most {found.most_sets}", found.sets)
    yield _jobs("Waiting for nodefilter", [each for each in found.waiting if each.cause != "stranded"])
    yield _jobs("Stranded", [each for each in found.waiting if each.cause == "stranded"])
    period = found.period
    last = "none" if period.age is None else f"ended {period.age:,.0f} s ago, and took {period.length:.2f} s"
    yield _section(f"Last pass of the periodic hook: {last}", [[Cell(problem, "bad")] for problem in period.problems])
    refusals: List[Row] = [[time.ctime(each.time), each.job, each.reason] for each in found.refusals.latest]
    yield _section(f"Refused starts: {found.refusals.total:,}", refusals)


def _jobs(title: str, waiters: Sequence[Waiter]) -> Section:
    rows: List[Row] = [[each.job, each.user, each.reason] for each in waiters]
    return _section(f"{title}: {plural(len(rows), 'job')}", rows)


def _tagged(title: str, tagged: Sequence[Tagged]) -> Section:
    rows: List[Row] = [["", number("vnodes", "faint"), number("jobs", "faint"), Cell("users", "faint")]]
    for each in sorted(tagged, key=lambda each: -len(each.jobs)):
        users = excerpt(",".join(each.users), 30) or "-"
        rows.append([each.name, number(each.vnodes), number(len(each.jobs)), users, each.meaning])
    return _section(title, rows if tagged else [])


def _section(title: str, rows: List[Row]) -> Section:
    more = [[f"... and {len(rows) - _MOST_ROWS:,} more, which --json lists"]] if len(rows) > _MOST_ROWS else []
    return Section(title, (rows[:_MOST_ROWS], more))


def _metrics(found: Status) -> Iterator[str]:
    """No label has a user's text, or a value that comes and goes."""
    yield from _metric("vnodes", "Vnodes of the server.", {"": found.vnodes})
    yield from _metric("jobs", "Jobs that use nodefilter.", {"": found.jobs})
    yield from _metric("sets", "Sets of vnodes that have a tag because jobs have asked.", {"": len(found.sets)})
    yield from _metric("sets_limit", "The config's limits.sets.", {"": found.most_sets})
    causes = [each.cause for each in found.waiting]
    waiting = {f'{{cause="{cause}"}}': causes.count(cause) for cause in CAUSES}
    yield from _metric("waiting_jobs", "Jobs that wait for nodefilter, or that no vnodes can run.", waiting)
    period = found.period
    if period.age is not None and period.length is not None:
        yield from _metric("period_age_seconds", "Time since the periodic hook's last pass.", {"": period.age})
        yield from _metric("period_duration_seconds", "Length of that pass.", {"": period.length})
    yield from _metric("period_problems", "Problems of that hook, of jobs and of vnodes.", {"": len(period.problems)})
    yield from _metric("guard_refusals_total", "Starts that our runjob hook has refused.", {"": found.refusals.total})


def _metric(name: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP nodefilter_{name} {meaning}"
    yield f"# TYPE nodefilter_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    yield from (f"nodefilter_{name}{labels} {value}" for labels, value in samples.items())
