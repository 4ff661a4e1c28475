"""The state folder: the snapshot, and the notes that the server's hooks leave for the period.

All of it is a cache of what the jobs and the server say, so a file of another release is rebuilt, not migrated.
"""

import contextlib
import functools
import json
import os
from pathlib import Path
from typing import List, Optional, Sequence, Set, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.names import PLAIN_QUEUES, WAKE_WHOLE
from placement.capacity.calendar import Hold, fewer
from placement.capacity.cluster import UNROUTED, Cluster
from placement.capacity.load import Load
from placement.marks.compiler import own_tag
from placement.request.chunk_filter import ChunkFilter

from . import files
from .snapshot import Snapshot, dump, holds_data, read_chunk_filter, read_holds

# The number is the format's. During an upgrade the hooks of each release read their own.
_SNAPSHOT = "snapshot.3"
_OF_EARLIER_RELEASES = ("snapshot", "altered", "demands")
_HOLDS = "holds"
_MOST_RECENT_HOLDS = 16
_FAILURE = "failure"
_CLAIM = "claim."
_REFUSED = "refused."
_OLD_PREFIXES = ("claim-", "refused-", "aside-")


@attr.frozen
class Claim:
    """Asks the period to mark the vnodes of a filter, for a reservation that will be tried again `until` that time."""

    filter: ChunkFilter
    user: str
    until: int


@attr.frozen
class State:
    folder: Path

    @property
    def snapshot_file(self) -> Path:
        return self.folder / _SNAPSHOT

    @property
    def wake_file(self) -> Path:
        return self.folder / "wake"

    def snapshot(self) -> Snapshot:
        try:
            return _read_snapshot(self.snapshot_file, files.identity(self.snapshot_file))
        except files.DAMAGE:
            raise Error(
                "the snapshot of the vnodes is missing or damaged. Try again in a minute. "
                "If this goes on, ask the admin to check the hook nodefilter_periodic."
            ) from None

    def save(self, snapshot: Snapshot) -> None:
        self.update(_SNAPSHOT, snapshot.encode())

    def wake_period(self) -> None:
        """If this fails, the period still comes at its usual time."""
        with contextlib.suppress(OSError):
            self.wake_file.touch()

    def wake_whole_period(self) -> None:
        """For a job without a stored request, which a short period does not find."""
        with contextlib.suppress(OSError):
            (self.folder / WAKE_WHOLE).touch()

    def take_wake_whole(self) -> bool:
        return files.remove(self.folder / WAKE_WHOLE)

    def list_plain_queues(self, cluster: Cluster, config: Config) -> None:
        """Those whose plain jobs concern us, a line each, so that the launcher can let all others through at once."""
        has_filter = {name for name, queue in cluster.queues.items() if queue.default_filters()}
        is_for_all = config.keeping_off_spare(is_plain_job=True) or UNROUTED in has_filter
        if is_for_all:
            self.update(PLAIN_QUEUES, "*\n")
        elif has_filter:
            names = {*has_filter, *(name for name, queue in cluster.queues.items() if queue.routes)}
            self.update(PLAIN_QUEUES, "".join(f"{name}\n" for name in sorted(names)))
        else:
            files.remove(self.folder / PLAIN_QUEUES)

    def note_failure(self, problem: str) -> None:
        """Of the last period, for `doctor`. Give "" if it has gone well."""
        with contextlib.suppress(Error):
            self.update(_FAILURE, problem)

    def failure(self) -> str:
        try:
            return self.read(_FAILURE)
        except files.DAMAGE:
            return ""

    def claim(self, claim: Claim) -> None:
        self._write(_CLAIM + own_tag(claim.filter), dump(attr.astuple(claim)))

    def claims(self, now: int) -> List[Claim]:
        """Those that have run out are removed."""
        claims = []
        for path in self._named(_CLAIM):
            claim = _read_claim(path)
            if claim and claim.until > now:
                claims.append(claim)
            else:
                files.remove(path)
        return claims

    def note_refusal(self, job_id: str) -> None:
        """The guard has seen something that the period has not. For a subjob, give its array."""
        with contextlib.suppress(Error):
            self._write(_REFUSED + job_id, "")
        self.wake_period()

    def take_refusals(self) -> Set[str]:
        paths = self._named(_REFUSED)
        return {path.name[len(_REFUSED) :] for path in paths if files.remove(path)}

    def with_recent_holds(self, load: Load) -> Load:
        """Of the jobs that were given a binding since the load was read, so that a burst of them spreads out."""
        holds, owed = self._recent_holds()
        if owed is None:
            return load
        return attr.evolve(load, calendar=attr.evolve(load.calendar, holds=(*load.calendar.holds, *holds), owed=owed))

    def add_hold(self, hold: Hold, owed: float) -> None:
        holds, _ = self._recent_holds()
        # They only inform a choice, which is no reason to refuse a job.
        with contextlib.suppress(Error):
            self._write(_HOLDS, dump([holds_data(fewer([*holds, hold], _MOST_RECENT_HOLDS)), owed]))

    def forget_holds(self) -> None:
        files.remove(self.folder / _HOLDS)

    def _recent_holds(self) -> Tuple[Sequence[Hold], Optional[float]]:
        try:
            return _read_recent_holds(self.read(_HOLDS))
        except files.DAMAGE:
            return (), None

    def tidy(self) -> None:
        """Removes the drafts of processes that were killed."""
        for path in self._named(files.DRAFT_PREFIX):
            if not Path("/proc", path.name[len(files.DRAFT_PREFIX) :]).exists():
                files.remove(path)

    def remove_earlier_formats(self) -> None:
        for name in _OF_EARLIER_RELEASES:
            files.remove(self.folder / name)
        for prefix in _OLD_PREFIXES:
            for path in self._named(prefix):
                files.remove(path)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def update(self, name: str, text: str) -> None:
        """Leaves the file alone if it has this text."""
        with contextlib.suppress(*files.DAMAGE):
            if self.read(name) == text:
                return
        self._write(name, text)

    def _write(self, name: str, text: str) -> None:
        try:
            files.replace(self.folder / name, text)
        except OSError as error:
            raise Error(f"cannot write to {self.folder} ({error.strerror}). Tell the admin.") from None

    def _named(self, prefix: str) -> List[Path]:
        try:
            names = sorted(os.listdir(str(self.folder)))
        except OSError:
            return []
        return [self.folder / name for name in names if name.startswith(prefix)]


def _read_claim(path: Path) -> Optional[Claim]:
    try:
        chunk_filter, user, until = json.loads(path.read_text())
        return Claim(read_chunk_filter(chunk_filter), user, int(until))
    except files.DAMAGE:
        return None


@functools.lru_cache(maxsize=1)
def _read_snapshot(path: Path, _identity: Optional[files.Identity]) -> Snapshot:
    return Snapshot.decode(path.read_text())


@functools.lru_cache(maxsize=1)
def _read_recent_holds(text: str) -> Tuple[Sequence[Hold], float]:
    holds, owed = json.loads(text)
    return read_holds(holds), float(owed)
