"""The state folder: the snapshot, and the notes that the server's hooks and the period leave for each other.

All of it is a cache of what the jobs and the server say, so a file of another release is rebuilt, not migrated.
"""

import contextlib
import functools
import json
import os
from pathlib import Path
from typing import Dict, List, Mapping, Optional, Set

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config, read_config_file
from pbs_hooks.names import CHANGED, PLAIN_QUEUES, REFUSED, REQUIRING_QUEUES
from placement.capacity.cluster import UNROUTED, Cluster

from . import files
from .snapshot import Snapshot

# The number is the format's. During an upgrade the hooks of each release read their own.
_SNAPSHOT = "snapshot.5"
_SOUND_CONFIG = "sound_config"
_FAILURE = "failure"
_FOR_ITS_OWNER = "for_its_owner"
_BEING_READ = f"{CHANGED}.being_read"
# On a full disk the guard's note stays empty.
_NO_REASON = "the start that the scheduler proposed was refused. tracejob shows why."


@attr.frozen
class State:
    """The state folder, with a method for each thing that is kept there."""

    folder: Path

    @property
    def snapshot_file(self) -> Path:
        return self.folder / _SNAPSHOT

    def snapshot(self) -> Snapshot:
        """Read the snapshot. It raises `Error` if that is missing or damaged."""
        try:
            return _read_snapshot(self.snapshot_file, files.identity(self.snapshot_file))
        except files.DAMAGE:
            raise Error(
                "the snapshot of the vnodes is missing or damaged. Try again in a minute. "
                "If this goes on, ask the admin to check the hook nodefilter_periodic."
            ) from None

    def save(self, snapshot: Snapshot) -> None:
        self.update(_SNAPSHOT, snapshot.encode())

    def config_in_force(self, imported: Optional[Path]) -> Config:
        """The config that the hook has imported, or if that is broken, the last one that was sound."""
        try:
            return _read_config(imported, files.identity(imported)) if imported else Config()
        except (Error, OSError) as error:
            with contextlib.suppress(Error, OSError):
                return _read_config(self.folder / _SOUND_CONFIG, files.identity(self.folder / _SOUND_CONFIG))
            message = f"the site's config is broken, so no filter can be accepted. Tell the admin: {error}"
            raise Error(message) from None

    def publish(self, config: Config, cluster: Cluster) -> None:
        """Keep a sound config, and list the queues whose plain jobs concern us. Others pass the launcher."""
        queues = config.applied_to(cluster).queues
        at_admission = {name for name, queue in queues.items() if queue.site_filters()}
        if at_admission:
            at_admission.update(name for name, queue in queues.items() if queue.routes)
        if config.keeping_off_spare(is_plain_job=True):
            at_admission.add(UNROUTED)
        self._list_queues(PLAIN_QUEUES, at_admission)
        self._list_queues(REQUIRING_QUEUES, {name for name, queue in queues.items() if queue.required})
        self.update(_SOUND_CONFIG, config.to_json())

    def has_published(self, config: Config) -> bool:
        """Whether `publish` has last been given this config."""
        try:
            return self.read(_SOUND_CONFIG) == config.to_json()
        except files.DAMAGE:
            return False

    def guards_plain_jobs(self) -> bool:
        """Whether the guard has its list of the queues in which the site requires a filter."""
        return os.path.exists(str(self.folder / REQUIRING_QUEUES))

    def _list_queues(self, file: str, names: Set[str]) -> None:
        if names:
            self.update(file, "*\n" if UNROUTED in names else "".join(f"{name}\n" for name in sorted(names)))
        else:
            files.remove(self.folder / file)

    def is_outdated(self) -> bool:
        """Whether an admin has changed something that the snapshot may lack. Ask this before reading the snapshot."""
        return self.has_unread_change() or os.path.exists(str(self.folder / _BEING_READ))

    def has_unread_change(self) -> bool:
        """Whether there has been a change since the period last began to read the server."""
        return os.path.exists(str(self.folder / CHANGED))

    def begin_reading_changes(self) -> List[str]:
        """Set the note of changes aside, so that a later change leaves a new one. Gives the vnodes that are new."""
        try:
            (self.folder / CHANGED).replace(self.folder / _BEING_READ)
            return self.read(_BEING_READ).split()
        except files.DAMAGE:
            return []

    def end_reading_changes(self) -> None:
        """Say that the snapshot has all the changes that were made before `begin_reading_changes`."""
        files.remove(self.folder / _BEING_READ)

    def wake_period(self, note: str) -> None:
        """Wake the period with one of the WAKE notes. If this fails, the period still comes at its usual time."""
        with contextlib.suppress(OSError):
            (self.folder / note).touch()

    def take(self, note: str) -> bool:
        """Remove a note, and say whether it was there."""
        return files.remove(self.folder / note)

    def refusals(self) -> Dict[str, str]:
        """The jobs and arrays whose start the guard has refused, each with the reason. `hook/refusal.py` notes them."""
        refusals = {}
        for path in self._named(REFUSED):
            with contextlib.suppress(*files.DAMAGE):
                refusals[path.name[len(REFUSED) :]] = path.read_text().partition("\n")[2] or _NO_REASON
        return refusals

    def leave_for_owner(self, job_id: str, resources: Mapping[str, str]) -> None:
        """Leave resources for the modifyjob hook to set when the period runs qalter as the job's owner."""
        self.update(_FOR_ITS_OWNER, json.dumps({job_id: resources}))

    def left_for_owner(self, job_id: str) -> Dict[str, str]:
        """The resources that `leave_for_owner` has left for this job, if any."""
        try:
            return dict(json.loads(self.read(_FOR_ITS_OWNER))[job_id])
        except files.DAMAGE:
            return {}

    def note_failure(self, problem: str) -> None:
        """Keep the last period's failure for `doctor`. Give "" if it has gone well."""
        with contextlib.suppress(Error):
            self.update(_FAILURE, problem)

    def failure(self) -> str:
        """Why the last period has failed, or "" if it has not."""
        try:
            return self.read(_FAILURE)
        except files.DAMAGE:
            return ""

    def tidy(self) -> None:
        """Removes the drafts of processes that were killed."""
        for path in self._named(files.DRAFT_PREFIX):
            if not Path("/proc", path.name[len(files.DRAFT_PREFIX) :]).exists():
                files.remove(path)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def update(self, name: str, text: str) -> None:
        """Write a file of the folder, unless it has this text already."""
        with contextlib.suppress(*files.DAMAGE):
            if self.read(name) == text:
                return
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


@functools.lru_cache(maxsize=1)
def _read_snapshot(path: Path, _identity: Optional[files.Identity]) -> Snapshot:
    return Snapshot.decode(path.read_text())


@functools.lru_cache(maxsize=4)
def _read_config(path: Path, _identity: Optional[files.Identity]) -> Config:
    return read_config_file(path)
