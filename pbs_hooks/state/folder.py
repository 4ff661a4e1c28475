"""The root-only state folder: the snapshot, and what jobs have claimed and demanded since it was written.

All of it is a cache of what the jobs and the server say, so a file of another version is rebuilt, not migrated.
"""

import contextlib
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Dict, Iterable, List, Sequence, Tuple

import attr

from nodefilter.errors import Error
from placement.capacity.load import Demand, merged
from placement.marks.sets import Limits, NodeSet, Sets
from placement.request.chunk_filter import ChunkFilter

from .snapshot import Snapshot, chunk_filter_of, demands_data, demands_of, dump

# Marks on arrays: the guard has refused a subjob, and the periodic hook has set the array aside.
REFUSED, ASIDE = "refused", "aside"
_DAMAGE = (OSError, ValueError, KeyError, TypeError)


@attr.frozen
class Claim:
    """A user's need of a set, which the next period will publish."""

    tag: str
    filter: ChunkFilter
    user: str


@attr.frozen
class State:
    folder: Path

    def snapshot(self) -> Snapshot:
        path = self.folder / "snapshot"
        try:
            return _read_snapshot(path, identity(path))
        except _DAMAGE:
            raise Error(
                "the snapshot of the vnodes is missing or damaged. Try again in a minute. "
                "If this goes on, ask the admin to check the hook nodefilter_periodic."
            ) from None

    def written(self) -> int:
        """When the snapshot last changed."""
        return int((self.folder / "snapshot").stat().st_mtime)

    def save(self, snapshot: Snapshot) -> None:
        """It takes the place of the demands too."""
        self.forget([self.folder / "demands"])
        text = snapshot.encode()
        with contextlib.suppress(OSError):
            if (self.folder / "snapshot").read_bytes() == text.encode():
                return
        self._write(self.folder / "snapshot", text)

    def claims(self) -> Dict[Path, Claim]:
        found = {}
        for path in self._named("claim-"):
            with contextlib.suppress(*_DAMAGE):  # Its job still says what it needs.
                found[path] = _read_claim(path, identity(path))
        return found

    def forget(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                path.unlink()

    def sets(self, limits: Limits) -> Tuple[Snapshot, Sets]:
        """The snapshot, and its sets with those claimed since."""
        # Claims first: the periodic hook removes one only after the snapshot has it.
        claims = self.claims().values()
        snapshot = self.snapshot()
        sets = Sets(snapshot.sets, limits)
        for claim in claims:
            with contextlib.suppress(Error):  # A resource that it names is gone.
                sets.use(claim.tag, NodeSet(claim.filter, snapshot.cluster.matched(claim.filter)), claim.user)
        return snapshot, sets

    def claim(self, sets: Sets) -> None:
        """Record what `sets.tag_for` gave out."""
        for tag, user in sets.granted:
            name = f"claim-{tag}-{hashlib.sha256(ascii(user).encode()).hexdigest()[:16]}"
            self._write(self.folder / name, dump([tag, attr.astuple(sets.by_tag[tag].filter), user]))

    def mark(self, kind: str, job: str) -> None:
        self._write(self.folder / f"{kind}-{job.partition('[')[0]}", "")

    def marked(self, kind: str) -> Dict[str, Path]:
        """By the start of each array's id."""
        return {path.name.partition("-")[2] + "[]": path for path in self._named(f"{kind}-")}

    def _named(self, prefix: str) -> List[Path]:
        try:
            return [self.folder / name for name in sorted(os.listdir(self.folder)) if name.startswith(prefix)]
        except OSError:
            return []

    def altered(self) -> List[int]:
        """When the periodic hook has lately altered a job, once for each."""
        try:
            return list(map(int, (self.folder / "altered").read_text().split()))
        except _DAMAGE:
            return []

    def note_altered(self, moments: Sequence[int]) -> None:
        self._write(self.folder / "altered", " ".join(map(str, moments)))

    def demands(self) -> List[Demand]:
        """Of the jobs that were given a binding since the snapshot, so that a burst of them spreads out."""
        try:
            return demands_of(json.loads((self.folder / "demands").read_text()))
        except _DAMAGE:
            return []

    def demand(self, demands: Sequence[Demand]) -> None:
        # It only informs a choice, which is no reason to refuse a job.
        with contextlib.suppress(Error):
            self._write(self.folder / "demands", dump(demands_data(merged([*self.demands(), *demands]))))

    def _write(self, path: Path, text: str) -> None:
        draft = self.folder / f"draft-{os.getpid()}"
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            draft.write_text(text)
            draft.replace(path)
        except OSError as error:
            raise Error(f"cannot write to {self.folder} ({error.strerror}). Tell the admin.") from None


def identity(path: Path) -> Tuple[int, ...]:
    """Changes when the file does."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


@functools.lru_cache(maxsize=1024)
def _read_claim(path: Path, _identity: Tuple[int, ...]) -> Claim:
    tag, chunk_filter, user = json.loads(path.read_text())
    return Claim(tag, chunk_filter_of(chunk_filter), user)


@functools.lru_cache(maxsize=1)
def _read_snapshot(path: Path, _identity: Tuple[int, ...]) -> Snapshot:
    return Snapshot.decode(path.read_text())
