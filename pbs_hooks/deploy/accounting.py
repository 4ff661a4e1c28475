"""Reading the jobs that have ended out of PBS's accounting logs, line by line."""

import re
from typing import Dict, Iterable, Iterator, Match, NamedTuple, Optional, Set

from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, WAIT_KEY

_HEAD = re.compile(r"(\d\d/\d\d/\d{4}) \d\d:\d\d:\d\d;(\w);([^;]*);")
_QUOTED = re.compile(r"""=(?:"([^"]*)"|'([^']*)')(?= )""")
_FIELD = re.compile(rf" (user|qtime|start|end|Resource_List\.(?:ncpus|{REQUEST_KEY}|{PLAN_KEY}|{WAIT_KEY}))=([^ ]*)")
# With `before` and its kin, it is the other job that waits.
_WAITS_FOR_ANOTHER = re.compile(r" depend=(?:\S*,)?(?:after|on:|runone)")
_SUBJOB_INDEX = re.compile(r"\[[0-9]+\]")
_MOST_DIGITS = 15
# The kinds of record.
_ENDED = "E"
_QUEUED_OR_ALTERED = ("Q", "a")


class EndedJob(NamedTuple):
    """A job that has ended. It is no attrs class, as there are millions.

    A subjob has the `id` of its array. `cores` is 0 if the record does not say, and `wait` None if it never started.
    """

    id: str
    user: str
    cores: int
    wait: Optional[int]
    request: str
    plan: str
    holds_out: bool


class Reader:
    """Reads one log after another, and counts the `records` and the lines that it has `skipped` as cut or foreign.

    It collects the ids of the `dependent` jobs, which have waited for others. PBS says that only when a job is queued
    or altered, which may be in another file than its end.
    """

    def __init__(self) -> None:
        self.records = 0
        self.repeated = 0
        self.skipped = 0
        self.first_skipped: Optional[str] = None
        self.dependent: Set[str] = set()
        # For each day's log, known by its first record, the number of records that earlier files had of it.
        self._read: Dict[str, int] = {}

    def ended_jobs(self, lines: Iterable[str], file: str) -> Iterator[EndedJob]:
        """Read a log. Records that an earlier one had too, as a packed copy does, only count as `repeated`."""
        read: Dict[str, int] = {}
        day = first_of_day = ""
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            try:
                head = _head_of(line)
                if head.group(1) != day:
                    day, first_of_day = head.group(1), line
                read[first_of_day] = read.get(first_of_day, 0) + 1
                if read[first_of_day] <= self._read.get(first_of_day, 0):
                    self.repeated += 1
                    continue
                job = self._job_in(line, head)
            except (KeyError, ValueError):
                self.skipped += 1
                self.first_skipped = self.first_skipped or f"line {number:,} of {file}"
                continue
            self.records += 1
            if job:
                yield job
        self._read.update({first: max(count, self._read.get(first, 0)) for first, count in read.items()})

    def _job_in(self, line: str, head: Match[str]) -> Optional[EndedJob]:
        _, kind, job_id = head.groups()
        if kind in _QUEUED_OR_ALTERED and "depend=" in line and _WAITS_FOR_ANOTHER.search(_fields_in(line, head)):
            self.dependent.add(job_id)
        # An array has a record of its own, beside those of its subjobs.
        if kind != _ENDED or "[]" in job_id:
            return None
        fields: Dict[str, str] = dict(_FIELD.findall(_fields_in(line, head)))
        queued = _number(fields["qtime"])
        start = _number(fields.get("start", "0"))
        # PBS writes this after the resources, so with it they are whole.
        _number(fields["end"])
        return EndedJob(
            _SUBJOB_INDEX.sub("[]", job_id) if "[" in job_id else job_id,
            fields["user"],
            _number(fields.get("Resource_List.ncpus", "0")),
            # Not from etime, which begins anew after each wait that we impose.
            start - queued if start >= queued else None,
            fields.get(f"Resource_List.{REQUEST_KEY}", ""),
            fields.get(f"Resource_List.{PLAN_KEY}", ""),
            f"Resource_List.{WAIT_KEY}" in fields,
        )


def _head_of(line: str) -> Match[str]:
    """Match a record's day, kind and id. Raises `ValueError` if the line is not one whole record."""
    head = _HEAD.match(line)
    if head is None:
        raise ValueError(line)
    # After a full disk, the next record goes on in the line of one that was cut.
    if line.find(";", head.end()) > 0 and _HEAD.search(line, head.end()):
        raise ValueError(line)
    return head


def _fields_in(line: str, head: Match[str]) -> str:
    """Give a record's fields, with a space before each and none within any."""
    text = " " + line[head.end() :]
    return _QUOTED.sub(_as_one_word, text + " ") if '"' in text or "'" in text else text


def _number(text: str) -> int:
    if len(text) > _MOST_DIGITS or not text.isdigit():
        raise ValueError(text)
    return int(text)


def _as_one_word(quoted: Match[str]) -> str:
    """PBS quotes a value that has a space. In it, a user can write what looks like another field."""
    return "=" + (quoted.group(1) or quoted.group(2) or "").replace(" ", "%20")
