"""Checking an installation. Each fault comes with its cure."""

import contextlib
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, Optional

from nodefilter import __version__
from nodefilter.errors import Error, excerpt
from pbs_hooks.config import Config, read_config_file
from pbs_hooks.names import CHECK_HOOK, GUARD_HOOK, HOOKS, PERIODIC_HOOK, RESOURCES, STATE_FOLDER, SUBMIT_HOOK
from pbs_hooks.period.lifetime import HOOKS_FOLDER
from pbs_hooks.period.lock import is_child_running
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.pbsnodes import list_items
from pbs_hooks.server.qmgr import Objects
from pbs_hooks.server.run_wait import RUN_WAIT, run_wait_commands, sites_hooks
from pbs_hooks.server.sched_config import checks, garbled_line
from pbs_hooks.server.schedulers import list_schedulers, read_sched_config, sched_configs
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from placement.capacity.cluster import UNROUTED
from placement.capacity.required import EVERY_QUEUE, spelt_out
from placement.request.terms import TAG_KEY

from . import steps
from .bundle import resource_commands, script_of, wanted_hooks
from .findings import INSTALL, Finding, or_well
from .health import job_faults, snapshot_findings
from .mom_hooks import MOM_HOOKS
from .requirements import lacking
from .site_filters import config_faults, queue_faults
from .status import read_jobs
from .trials import Trials

# For PBS to start the next child of a periodic hook.
_SECONDS_FOR_A_CHILD = 10
_VNODES_PER_SECOND = 200
_LAST_ORDER = 1000


def _order(hooks: Objects, name: str) -> int:
    usual = HOOKS.get(name, {}).get("order", "1")
    return int(hooks.get(name, {}).get("order", usual))


def order_faults(hooks: Objects) -> Iterator[Finding]:
    """Find the hooks that run on the wrong side of ours, in the server and on the execution hosts."""
    yield from _order_in_server(hooks)
    yield from _order_on_hosts(hooks)


def _order_on_hosts(hooks: Objects) -> Iterator[Finding]:
    """We read a job's cores and GPUs from what the cgroups hook has given it. Sites often rename their copy of that."""
    ours = [name for name in MOM_HOOKS if hooks.get(name, {}).get("enabled") == "true"]
    for name in ours:
        for other in sites_hooks(hooks, *list_items(hooks[name]["event"])):
            order = _order(hooks, other)
            if "cgroup" in other.lower() and order >= _order(hooks, name):
                problem = f"{other} may run after {name}, which would then miss the job's cpuset and GPUs."
                change = f"{name} order = {order + 1}" if order < _LAST_ORDER else f"{other} order = 100"
                yield Finding("order", problem, f"Run: qmgr -c 'set hook {change}'")


def _order_in_server(hooks: Objects) -> Iterator[Finding]:
    first = _order(hooks, SUBMIT_HOOK)
    last = _order(hooks, CHECK_HOOK)
    for name in sites_hooks(hooks, "queuejob", "modifyjob", "resvsub", "modifyresv"):
        if _order(hooks, name) <= first:
            problem = f"{name} may run before {SUBMIT_HOOK}, and would then see filters in the select."
            yield Finding("order", problem, f"Run: qmgr -c 'set hook {name} order = {first + 1}'")
        elif name in sites_hooks(hooks, "queuejob") and _order(hooks, name) >= last:
            problem = f"{name} may run after {CHECK_HOOK}, so a dry run would miss what it does."
            yield Finding("order", problem, f"Run: qmgr -c 'set hook {name} order = {last - 1}'")


class Doctor:
    """The checks of an installation, on the server of this host."""

    def __init__(self, commands: Commands, trials: Trials) -> None:
        self._trials = trials
        self._commands = commands
        self._live = read_live(commands)
        self._hooks = steps.list_hooks(commands)
        self._schedulers = list_schedulers(commands)
        self._state = State(commands.home / STATE_FOLDER)
        self._config = Config()

    def examine(self) -> List[Finding]:
        """Run every check, and give the findings in the order in which they are shown."""
        return [
            *or_well("PBS", self._pbs(), "has all that we rely on and can check"),
            *or_well("resources", self._resources(), f"all {len(RESOURCES)} are defined"),
            *or_well("schedulers", self._sched_configs(), f"each checks {TAG_KEY}"),
            *or_well("schedulers", self._run_waits(), "each waits for a start only if it would without nodefilter"),
            *or_well("config", self._configs(), "valid, and the same in every hook"),
            *self._site_filters(),
            *or_well("hooks", self._hook_states(), "present and enabled"),
            *or_well("order", order_faults(self._hooks), "ours come first and last, and after any cgroups hook"),
            *or_well("versions", self._versions(), f"the hooks are those of this command, {__version__}"),
            *or_well("vnodes", self._vnodes(), "every value can be read"),
            *or_well("periodic hook", self._period(), "running"),
            *snapshot_findings(self._state, self._live, self._config),
            *self._requirements(),
            *job_faults(read_jobs(self._commands), self._state, self._live, self._config),
            *self._tried(),
        ]

    def _pbs(self) -> Iterator[Finding]:
        for lack in lacking(self._commands):
            yield Finding("PBS", f"it {lack}.", "Upgrade PBS, or run: nodefilter uninstall")

    def _resources(self) -> Iterator[Finding]:
        defined = steps.list_resources(self._commands)
        try:
            wrong = [name for name in RESOURCES if any(resource_commands([name], defined))]
        except Error as error:
            yield Finding("resources", str(error), f"Delete or rename it. {INSTALL}")
            return
        if wrong:
            yield Finding("resources", f"missing or read-only: {', '.join(wrong)}.", INSTALL)

    def _run_waits(self) -> Iterator[Finding]:
        for name, scheduler in self._schedulers.items():
            due = run_wait_commands({name: scheduler}, self._hooks, with_guard=True)
            if not any(RUN_WAIT in line.split() for line in due):
                continue
            if scheduler[RUN_WAIT] == "none":
                problem = f"{name} does not wait for the site's runjob hook, as we have set {RUN_WAIT} = none."
            else:
                problem = f"{name} waits for each start only because of our hook, so a deleted array can stall it."
            yield Finding("schedulers", problem, INSTALL)

    def _sched_configs(self) -> Iterator[Finding]:
        for name, path in sched_configs(self._schedulers, self._commands.home).items():
            text = read_sched_config(path)
            if text is None:
                problem = f"{name} has no {path}, as it has never been started."
                yield Finding("schedulers", problem, "Start it, and then run: nodefilter install")
                continue
            garbled = garbled_line(text)
            if garbled:
                cure = 'Put the whole list in one pair of quotes, as in resources: "ncpus, mem". Then install again.'
                yield Finding("schedulers", f"{name} cannot read this line of {path}: {excerpt(garbled, 200)}", cure)
            elif not checks(text, TAG_KEY):
                yield Finding("schedulers", f"{name} ignores filters: {path} lacks {TAG_KEY} in resources:.", INSTALL)

    def _file(self, hook: str, suffix: str) -> Path:
        return self._commands.home / HOOKS_FOLDER / (hook + suffix)

    def _configs(self) -> Iterator[Finding]:
        configs: Dict[str, Config] = {}
        for name in self._present(HOOKS):
            path = self._file(name, ".CF")
            try:
                configs[name] = read_config_file(path) if path.exists() else Config()
            except Error as error:
                yield Finding("config", f"that of {name} is broken: {error}", f"{INSTALL} --config FILE")
        with contextlib.suppress(Error):
            self._config = configs.get(SUBMIT_HOOK) or self._state.config_in_force(self._file(SUBMIT_HOOK, ".CF"))
        for name, config in configs.items():
            if config != self._config and SUBMIT_HOOK in configs:
                problem = f"that of {name} differs from that of {SUBMIT_HOOK}."
                yield Finding("config", problem, f"{INSTALL} --config FILE")

    def _site_filters(self) -> Iterator[Finding]:
        for fault in config_faults(self._config, self._live.cluster):
            yield Finding("config", fault.partition("\n")[0], f"{INSTALL} --config FILE")
        for fault in queue_faults(self._config, self._live.cluster):
            yield Finding("queues", fault.partition("\n")[0], "Correct or unset it with qmgr.")

    def _requirements(self) -> Iterator[Finding]:
        """Plain jobs go through whatever is wrong with us, and `require` then does not hold for them."""
        if not self._config.require:
            return
        lapse = self._why_plain_jobs_pass()
        if lapse:
            problem = f"plain jobs may now start on vnodes that it excludes, as {lapse}."
            yield Finding("require", problem, "Mend the faults above. Until then, keep those vnodes offline.")
        else:
            yield Finding("require", "our runjob hook holds every job to it")

    def _why_plain_jobs_pass(self) -> Optional[str]:
        if self._hooks.get(GUARD_HOOK, {}).get("enabled") != "true":
            return f"{GUARD_HOOK} is off"
        if self._differs(GUARD_HOOK):
            return f"the code of {GUARD_HOOK} may be broken"
        try:
            cluster = self._config.applied_to(self._state.snapshot().cluster)
        except Error:
            return "the snapshot is missing or damaged"
        for name, text in self._config.require.items():
            queue = cluster.queue(UNROUTED if name == EVERY_QUEUE else name)
            if spelt_out(text, self._config.aliases) not in queue.required:
                return f"require.{excerpt(name)} does not fit the server"
        return None if self._state.guards_plain_jobs() else "the periodic hook has not yet listed its queues"

    def _differs(self, hook: str) -> bool:
        """Whether a hook's script is not the one that this command would install."""
        path = self._file(hook, ".PY")
        return not path.exists() or path.read_bytes() != script_of(hook, self._config).encode()

    def _present(self, names: Iterable[str]) -> List[str]:
        return [name for name in names if name in self._hooks]

    def _hook_states(self) -> Iterator[Finding]:
        for name, attributes in wanted_hooks(self._config).items():
            if name not in self._hooks:
                yield Finding("hooks", f"{name} is missing.", INSTALL)
                continue
            for key, value in attributes.items():
                has = self._hooks[name].get(key, "")
                if key in ("enabled", "event", "freq") and set(has.split(",")) != set(value.split(",")):
                    yield Finding("hooks", f"{name} has {key} = {has}, and needs {value}.", INSTALL)

    def _versions(self) -> Iterator[Finding]:
        for name in self._present(wanted_hooks(self._config)):
            if self._differs(name):
                yield Finding("versions", f"{name} is not this command's build of {__version__}.", INSTALL)

    def _vnodes(self) -> Iterator[Finding]:
        for problem in self._live.problems.values():
            yield Finding("vnodes", f"{problem} It counts as unset.", "Set or unset it with qmgr.")

    def _period(self) -> Iterator[Finding]:
        cure = f"Look for {PERIODIC_HOOK} in the server's log."
        is_enabled = self._hooks.get(PERIODIC_HOOK, {}).get("enabled") == "true"
        if not is_enabled or not self._await_child():
            yield Finding("periodic hook", "it is not running.", cure if is_enabled else INSTALL)
        elif self._state.failure():
            yield Finding("periodic hook", f"its last pass has failed: {self._state.failure()}", cure)

    def _await_child(self) -> bool:
        seconds = _SECONDS_FOR_A_CHILD + self._live.cluster.inventory.size / _VNODES_PER_SECOND
        return any(is_child_running(self._commands.home) for _ in steps.polls(seconds))

    def _tried(self) -> Iterator[Finding]:
        """A dry run makes the server save every vnode, so there is none unless the site has hooks to meet."""
        are_ours_on = all(self._hooks.get(name, {}).get("enabled") == "true" for name in (SUBMIT_HOOK, CHECK_HOOK))
        if are_ours_on and sites_hooks(self._hooks, "queuejob"):
            yield self._trials.dry_run()
        if self._trials.user:
            yield from self._trials.probe()
