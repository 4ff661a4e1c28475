"""The root-only state folder: the snapshot, and claims on sets made since it was written.

All of it is a cache of what the jobs and the server say, so a file of another version is rebuilt, not migrated.
"""

import contextlib
import functools
import hashlib
import json
import os
from pathlib import Path
from typing import Any, Dict, Iterable, Mapping, Tuple

import attr

from nodefilter.errors import Error
from nodefilter.values import Kind
from placement.cluster import Cluster
from placement.criteria import Criteria
from placement.definitions import Definition
from placement.inventory import Inventory
from placement.sets import Limits, NodeSet, Sets
from placement.table import Table

VERSION = 1
_DAMAGE = (OSError, ValueError, KeyError, TypeError)


@attr.frozen
class Snapshot:
    cluster: Cluster
    sets: Mapping[str, NodeSet]


@attr.frozen
class Claim:
    """A user's need of a set, which the next period will publish."""

    tag: str
    criteria: Criteria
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

    def save(self, snapshot: Snapshot) -> None:
        # Two lines, so that a change to the sets alone leaves the server its indexes.
        sets = {tag: _set_data(each) for tag, each in snapshot.sets.items()}
        text = f"{_dump({'version': VERSION, 'sets': sets})}\n{_dump(_cluster_data(snapshot.cluster))}\n"
        with contextlib.suppress(OSError):
            if (self.folder / "snapshot").read_bytes() == text.encode():
                return
        self._write(self.folder / "snapshot", text)

    def claims(self) -> Dict[Path, Claim]:
        found = {}
        for path in sorted(self.folder.glob("claim-*")):
            with contextlib.suppress(*_DAMAGE):  # Its job still says what it needs.
                found[path] = _read_claim(path, identity(path))
        return found

    def forget(self, claims: Iterable[Path]) -> None:
        for path in claims:
            with contextlib.suppress(FileNotFoundError):
                path.unlink()

    def sets(self, limits: Limits) -> Tuple[Cluster, Sets]:
        """The cluster, and the sets of the snapshot with those claimed since."""
        # Claims first: the periodic hook removes one only after the snapshot has it.
        claims = self.claims().values()
        snapshot = self.snapshot()
        sets = Sets(snapshot.sets, limits)
        for claim in claims:
            with contextlib.suppress(Error):  # A resource that it names is gone.
                sets.use(claim.tag, NodeSet(claim.criteria, snapshot.cluster.matched(claim.criteria)), claim.user)
        return snapshot.cluster, sets

    def claim(self, sets: Sets) -> None:
        """Record what `sets.tag_for` gave out."""
        for tag, user in sets.granted:
            name = f"claim-{tag}-{hashlib.sha256(ascii(user).encode()).hexdigest()[:16]}"
            self._write(self.folder / name, _dump([tag, attr.astuple(sets.by_tag[tag].criteria), user]))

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


def _dump(data: Any) -> str:
    return json.dumps(data, sort_keys=True, separators=(",", ":"))


def _criteria(data: Any) -> Criteria:
    filters, aliases = data
    return Criteria(tuple(filters), tuple((name, text) for name, text in aliases))


@functools.lru_cache(maxsize=1024)
def _read_claim(path: Path, _identity: Tuple[int, ...]) -> Claim:
    tag, criteria, user = json.loads(path.read_text())
    return Claim(tag, _criteria(criteria), user)


def _set_data(each: NodeSet) -> Any:
    return [attr.astuple(each.criteria), format(each.members, "x"), sorted(each.users), each.idle_since]


@functools.lru_cache(maxsize=1)
def _read_snapshot(path: Path, _identity: Tuple[int, ...]) -> Snapshot:
    head, body = path.read_text().splitlines()
    data = json.loads(head)
    if data["version"] != VERSION:
        raise ValueError(data["version"])
    sets = {
        tag: NodeSet(_criteria(criteria), int(members, 16), frozenset(users), True, idle_since)
        for tag, (criteria, members, users, idle_since) in data["sets"].items()
    }
    return Snapshot(_read_cluster(body), sets)


def _cluster_data(cluster: Cluster) -> Any:
    table = attr.asdict(cluster.inventory.table, recurse=False)
    table["definitions"] = {
        name: [d.kind.value, d.consumable, d.restricted] for name, d in table["definitions"].items()
    }
    scheduled = None if cluster.scheduled is None else sorted(cluster.scheduled)
    return {
        "table": table,
        "scheduled": scheduled,
        "default_ncpus": cluster.default_ncpus,
        "hidden": sorted(cluster.hidden),
    }


@functools.lru_cache(maxsize=1)
def _read_cluster(text: str) -> Cluster:
    data = json.loads(text)
    definitions = {
        name: Definition(Kind(kind), *flags) for name, (kind, *flags) in data["table"]["definitions"].items()
    }
    inventory = Inventory(Table(**{**data["table"], "definitions": definitions}))
    scheduled = None if data["scheduled"] is None else set(data["scheduled"])
    return Cluster(inventory, scheduled, data["default_ncpus"], set(data["hidden"]))
