"""Reading the jobs that have ended out of PBS's accounting logs, line by line."""

import re
import sys
from typing import Dict, Iterable, Iterator, Match, NamedTuple, Optional

from pbs_hooks.names import PLAN_KEY, REQUEST_KEY, WAIT_KEY

_HEAD = re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d;(\w);([^;]*);")
_QUOTED = re.compile(r"""=(?:"([^"]*)"|'([^']*)')(?= )""")
_FIELD = re.compile(
    rf" (user|qtime|start|end|depend|Resource_List\.(?:ncpus|{REQUEST_KEY}|{PLAN_KEY}|{WAIT_KEY}))=([^ ]*)"
)


class EndedJob(NamedTuple):
    """Not an attrs class, as there are millions. It has no `wait` if it never started, or waited for another job."""

    user: str
    cores: int
    wait: Optional[int]
    request: str
    plan: str
    holds_out: bool


class Reader:
    """It counts the `records` of every kind, and the lines that it has `skipped` as cut or foreign."""

    def __init__(self) -> None:
        self.records = 0
        self.skipped = 0
        self.first_skipped: Optional[str] = None

    def ended_jobs(self, lines: Iterable[str], file: str) -> Iterator[EndedJob]:
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line:
                continue
            try:
                job = _read(line)
            except (KeyError, ValueError):
                self.skipped += 1
                self.first_skipped = self.first_skipped or f"line {number:,} of {file}"
                continue
            self.records += 1
            if job:
                yield job


def _read(line: str) -> Optional[EndedJob]:
    head = _HEAD.match(line)
    if head is None:
        raise ValueError(line)
    # After a full disk, the next record goes on in the line of one that was cut.
    if line.find(";", head.end()) > 0 and _HEAD.search(line, head.end()):
        raise ValueError(line)
    # An array has a record of its own, beside those of its subjobs.
    if head.group(1) != "E" or "[]" in head.group(2):
        return None
    text = " " + line[head.end() :]
    if '"' in text or "'" in text:
        text = _QUOTED.sub(_as_one_word, text)
    fields: Dict[str, str] = dict(_FIELD.findall(text))
    queued = int(fields["qtime"])
    start = int(fields.get("start", 0))
    # PBS writes this after the resources, so with it they are whole.
    int(fields["end"])
    return EndedJob(
        sys.intern(fields["user"]),
        int(fields.get("Resource_List.ncpus", 0)),
        # Not from etime, which begins anew after each wait that we impose.
        start - queued if start >= queued and "depend" not in fields else None,
        fields.get(f"Resource_List.{REQUEST_KEY}", ""),
        fields.get(f"Resource_List.{PLAN_KEY}", ""),
        f"Resource_List.{WAIT_KEY}" in fields,
    )


def _as_one_word(quoted: Match[str]) -> str:
    """PBS quotes a value that has a space. In it, a user can write what looks like another field."""
    return "=" + (quoted.group(1) or quoted.group(2) or "").replace(" ", "%20")
