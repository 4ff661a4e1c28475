"""What a whole period does once the jobs are served. Each chore stands alone, so one that fails stops no other."""

import contextlib
import time
from typing import Callable, Dict, List, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.migration import unused_marks
from pbs_hooks.job.record import Record
from pbs_hooks.names import RESOURCES
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import ResourceBusy
from pbs_hooks.state.folder import State
from pbs_hooks.state.summary import SiteSummary

from .decisions import describe
from .other_hooks import OtherHooks
from .pace import Pace
from .reading import View
from .reservations import fault_of, tell_owner
from .user_cap import move_cap

# During an upgrade the hooks that give out marks are still there for a moment.
_SECONDS_BEFORE_DELETING = 30


@attr.frozen
class Surroundings:
    """What a period gets from its hook: the server's commands, the state folder, the config and the log.

    `config` is None if the site's is broken, and the state folder has none that was sound.
    """

    commands: Commands
    state: State
    config: Optional[Config]
    log: Callable[[str], None]
    log_job: Callable[[str, str], None]
    pause: Callable[[], bool]


class Chores:
    """The chores of a whole period. `problems` has those of the ones that failed the last time."""

    def __init__(self, surroundings: Surroundings, pace: Pace) -> None:
        self._surroundings = surroundings
        self._commands = surroundings.commands
        self._state = surroundings.state
        self._pace = pace
        self._other_hooks = OtherHooks(self._commands, self._state)
        self._began = time.time()
        self._busy_until: Dict[str, float] = {}
        self.problems: Dict[str, str] = {}

    def do_all(self, view: View, config: Config) -> bool:
        """Do each chore, and say whether the schedulers have reason for another cycle."""
        chores: Dict[str, Callable[[View, Config], object]] = {
            "the config in the state folder": lambda view, config: self._state.publish(config, view.cluster),
            "job_run_wait": lambda view, _config: self._other_hooks.follow(view.schedulers),
            "a reservation's queue": self._unset_copied_limits,
            "the config in nf_site": self._show_site,
            "a reservation": self._check_reservations,
            "the user cap": self._move_cap,
            "an unused mark": self._delete_a_mark,
        }
        self.problems = {}
        changed: List[object] = []
        for subject, chore in chores.items():
            try:
                changed.append(chore(view, config))
            except Exception as error:
                self.problems[subject] = f"{subject} stays as it is: {describe(error)}"
        return any(changed)

    def _unset_copied_limits(self, view: View, _config: Config) -> None:
        """`pbs_rsub --job` makes the job's resources the limits of the queue, which then takes no other job."""
        copied = [(name, key) for name, attributes in view.reserved_queues.items() for key in attributes]
        with contextlib.suppress(Error):  # The reservation may have ended.
            self._commands.qmgr(
                [f"unset queue {name} {key}" for name, key in copied if key.partition(".")[2] in RESOURCES]
            )

    def _check_reservations(self, view: View, config: Config) -> None:
        faults = {}
        for job in filter(lambda job: job.is_reservation, view.our_jobs):
            with contextlib.suppress(Error):  # Its decision reports that.
                faults[job.id] = fault_of(Record.of(job, view.cluster, config.aliases), view.cluster)
        self.problems.update({name: f"it holds excluded vnodes: {fault}" for name, fault in faults.items() if fault})
        for name, fault in faults.items():
            if fault:
                tell_owner(name, view.reservations[name], fault, view.live.settings.server, self._commands)

    def _show_site(self, view: View, config: Config) -> bool:
        summary = SiteSummary(config, view.live.scheduled or frozenset())
        is_new = summary != SiteSummary.shown_in(view.live.settings)
        if is_new:
            self._commands.qmgr([summary.qmgr_line()])
        return is_new

    def _move_cap(self, view: View, config: Config) -> bool:
        messages = move_cap(self._commands, view, config, int(time.time()))
        for message in messages:
            self._surroundings.log(message)
        return bool(messages)

    def _delete_a_mark(self, view: View, _config: Config) -> None:
        """One at a time, as PBS saves every vnode for each.

        PBS refuses while a job in the history names it, or a job once had it job-wide. That may last seconds or
        weeks, so each wait for another try is twice as long as the last.
        """
        began = time.time()
        unused = unused_marks(view.live.settings.resources, view.our_jobs)
        due = [name for name in unused if self._busy_until.get(name, 0) <= began]
        if not due or began < max(self._began + _SECONDS_BEFORE_DELETING, self._pace.next_time(set())):
            return
        try:
            self._commands.qmgr([f"delete resource {due[0]}"])
        except ResourceBusy:
            self._busy_until[due[0]] = began + (began - self._began)
        self._pace.spend(time.time() - began, set(), time.time())
