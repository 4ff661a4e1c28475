"""How a job leaves its MoMs. Each way is a generator, which yields while a hook sleeps."""

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import Iterator, List

from ...errors import NotModelled
from ..database import Database
from ..hooks.children import unfinished
from . import exits, usage
from .events import Events
from .launching import reap
from .runs import Part, Run
from .tasks import Tasks

# About what the server takes to answer a MoM, and so a start that keeps failing on several hosts is no tight loop.
_SECONDS_FOR_A_REPLY = 1

Steps = Iterator[None]


class Endings:
    """Ends jobs on their hosts. Unless it `delivers`, a job's output is dropped."""

    def __init__(self, database: Database, events: Events, tasks: Tasks, delivers: bool) -> None:
        self._database = database
        self._events = events
        self._tasks = tasks
        self._delivers = delivers

    def kill(self, run: Run) -> None:
        if run.pid:
            reap(run.pid, kills=True)
            run.pid = None
        for part in run.parts:
            self._tasks.kill(part)

    def abort(self, run: Run) -> None:
        """Kill a run whose start has failed, and run its execjob_abort hooks.

        The sisters drop the job with no epilogue and no end event.
        """
        run.is_aborted = True
        self.kill(run)
        for part in run.parts:
            self._events.fire_for("execjob_abort", part)
        for part in run.sisters:
            remove(part)

    def of_run(self, run: Run) -> Steps:
        """End a run on all its hosts, once it has its exit status.

        This kills its processes, runs the hooks of a job's end, reports its usage and delivers its output.
        """
        self.kill(run)
        for sister in run.sisters:
            if not self._events.fire_for("execjob_preterm", sister).accepted:
                raise NotModelled("an execjob_preterm hook that rejects")
        yield from _together([self._epilogue(sister) for sister in run.sisters])
        run.ends = min(run.ends, time.time())
        usage.measure(run, only_time=not run.first.tasks_started)
        run.job.change({"Exit_status": str(run.status)})
        yield from self._epilogue(run.first)
        usage.measure(run)
        is_slow = run.is_aborted and run.had_sisters
        yield from _pause(_SECONDS_FOR_A_REPLY * is_slow)
        run.job.change({"job_state": "E"})
        usage.report(self._database, run)
        self._deliver(run)
        yield from _together([self._end(part) for part in run.parts])
        yield from _pause(_SECONDS_FOR_A_REPLY * is_slow)

    def of_released(self, sister: Part) -> Steps:
        sister.is_released = True
        self._tasks.kill(sister)
        yield from self._epilogue(sister)
        yield from self._end(sister)

    def _epilogue(self, part: Part) -> Steps:
        outcome = yield from self._events.fire_in_background("execjob_epilogue", part)
        if outcome.wish == "rerun" or (outcome.wish and not part.is_first):
            raise NotModelled(f"job.{outcome.wish} in a hook for execjob_epilogue on this host")
        if part.is_first and (outcome.wish or not outcome.accepted):
            part.job.change({"Exit_status": str(exits.DELETED_BY_HOOK)})

    def _end(self, part: Part) -> Steps:
        yield from self._events.fire_in_background("execjob_end", part)
        _clean(part)

    def _deliver(self, run: Run) -> None:
        attributes = run.job.attributes
        unused = {"oe": ".ER", "eo": ".OU"}.get(attributes.get("Join_Path", ""))
        for suffix, key in ((".OU", "Output_Path"), (".ER", "Error_Path")):
            name = attributes[key].rpartition(":")[2].replace("^array_index^", attributes.get("array_index", ""))
            target = Path(self._database.workdir, name)
            if target.is_dir():
                target /= run.job.id + suffix
            is_wanted = suffix != unused and name != os.devnull and target.parent.is_dir()
            if self._delivers and is_wanted and not run.is_discarded:
                with contextlib.suppress(FileNotFoundError):
                    shutil.move(str(run.first.file("spool", suffix)), str(target))


def remove(part: Part) -> None:
    """Remove a job and its files from a MoM that has refused or dropped it."""
    _clean(part)
    part.run.parts.remove(part)


def _clean(part: Part) -> None:
    for folder in (part.tmpdir, part.file("mom_priv/jobs", ".TK")):
        shutil.rmtree(str(folder), ignore_errors=True)
    for path in (part.file("aux"), part.file("mom_priv/jobs", ".JB"), part.file("mom_priv/jobs", ".SC")):
        with contextlib.suppress(FileNotFoundError):
            path.unlink()


def _together(several: List[Steps]) -> Steps:
    several = unfinished(several)
    while several:
        yield
        several = unfinished(several)


def _pause(seconds: float) -> Steps:
    end = time.time() + seconds
    while seconds and time.time() < end:
        yield
