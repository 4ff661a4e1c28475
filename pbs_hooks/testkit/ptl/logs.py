"""PTL's `log_match` and its kin."""

import re
from datetime import datetime
from typing import Iterable, Iterator, List, Optional, Sequence, Tuple

import attr

from ..backend import ACCOUNTING
from ..errors import NotModelled
from .errors import PtlLogMatchError
from .lacking import Partial
from .session import Session

ATTEMPTS = 180
INTERVAL = 0.5
# Those of PBS's own messages that the stand-in writes too.
_WRITTEN = re.compile(
    r"Job (Queued|Modified|Run|to be deleted) at request|Job moved to|enqueuing into|Holds \w+ (set|released)"
    r"|Exit_status=|hook set job's|request rejected|encountered an exception|alarm call while|Error evaluating Python"
    r"|;(started|finished)|Reservation (alter )?(confirmed|denied)|New reservation|Attempting to modify"
    r"|reservation deleted|hook-related file|successfully sent hook file|Started, pid"
    r"|JOIN_JOB as node|(created|deleted) at request"
    r"|Job (requeued|deleted), execution node|Non-zero exit status|owned by a different mom|autocreated vnode"
    r"|per mom hook request|in job_obit|alarm call received|KeyboardInterrupt|attempt to reconfirm"
)
_LITERAL = re.compile(r"""("|')(.*?)\1""")
_PLACEHOLDER = re.compile(r"%[-\w.()]*?[a-z]|\{.*?\}")
_SHORTEST_FRAGMENT = 4
_SHOWN_LINES = 20

Match = Tuple[int, str]


class PBSLogUtils(Partial):
    """PTL's helper for the times in PBS's logs."""

    @staticmethod
    def convert_date_time(dt: Optional[str] = None, fmt: Optional[str] = None) -> Optional[float]:
        """Convert the time at the start of a log's line to seconds since the epoch, or to None if it is no time."""
        usual = "%m/%d/%Y %H:%M:%S" + ".%f" * ("." in (dt or ""))
        try:
            return datetime.strptime(dt or "", fmt or usual).timestamp()
        except ValueError:
            return None


@attr.frozen
class Search:
    """A search among the lines that were logged between `starttime` and `endtime`, and that are about `id`."""

    logs: Sequence[str]
    host: Optional[str]
    msg: str
    id: Optional[str] = None
    regexp: bool = False
    starttime: Optional[float] = None
    endtime: Optional[float] = None

    def lines(self, session: Session) -> List[str]:
        return [line for name in self.logs for line in session.backend.read_log(name, self.host)]

    def matches(self, session: Session) -> List[Match]:
        pattern = re.compile(self.msg if self.regexp else re.escape(self.msg))
        found = ((number, line) for number, line in enumerate(self.lines(session), 1) if pattern.search(line))
        return [(number, line) for number, line in found if self._covers(line)]

    def _covers(self, line: str) -> bool:
        if self.id and f";{self.id};" not in line:
            return False
        stamp = line.partition(";")[0]
        earliest = PBSLogUtils.convert_date_time(stamp)
        if earliest is None:  # A message has gone on in a second line.
            return True
        latest = earliest if "." in stamp else earliest + 1
        return latest >= (self.starttime or 0) and earliest <= (self.endtime or earliest)


def await_match(
    session: Session, search: Search, attempts: Optional[int], interval: Optional[float], existence: bool
) -> List[Match]:
    """Wait for lines that match the search, and return them with their numbers, the oldest first.

    If `existence` is false, there must be no such line in any attempt.
    """
    __tracebackhide__ = True
    for attempt in range(attempts or ATTEMPTS):
        session.backend.sleep((interval or INTERVAL) if attempt else 0)
        found = search.matches(session)
        if found and existence:
            return found
        if found:
            raise PtlLogMatchError(rv=False, rc=1, msg=f"wanted no line with {search.msg!r}, got {found[-1][1]!r}")
    _check_knowable(session, search)
    if existence:
        latest = "\n".join(search.lines(session)[-_SHOWN_LINES:])
        raise PtlLogMatchError(rv=False, rc=1, msg=f"wanted a line with {search.msg!r}. The log ends:\n{latest}")
    return []


def _check_knowable(session: Session, search: Search) -> None:
    """Raise NotModelled if the line that was sought may be one that PBS logs and the stand-in does not.

    That a line is missing from the stand-in's log means something only if it is of a kind that could be there.
    """
    text = search.msg.replace("\\", "") if search.regexp else search.msg
    if session.backend.is_live or _WRITTEN.search(text):
        return
    if list(search.logs) == [ACCOUNTING] and re.search(r"(^|;)[QSEDRaUYB];|Resource_List|resources_used", text):
        return
    if not any(fragment in text or text in fragment for fragment in _fragments(session.scripts)):
        raise NotModelled(f"whether PBS itself logs {search.msg!r}, which is in none of the test's hooks")


def _fragments(scripts: Iterable[str]) -> Iterator[str]:
    """Yield the fixed parts of the strings in these hook scripts, which are the text around their placeholders."""
    for script in scripts:
        for _, literal in _LITERAL.findall(script):
            parts = map(str.strip, _PLACEHOLDER.split(literal))
            yield from (part for part in parts if len(part) >= _SHORTEST_FRAGMENT)
