"""One period: read the server, tag vnodes, write the snapshot, and let waiting jobs go."""

import re
import time
from typing import Callable, Container, Dict, List, Mapping, Optional, Sequence, Set

from nodefilter.errors import Error
from pbs_hooks.config import Config
from pbs_hooks.job.job import Job
from pbs_hooks.server.clusters import load_of, tags_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.state.folder import ASIDE, REFUSED, State
from pbs_hooks.state.live import Live, read_live, start_cycle
from pbs_hooks.state.site import Site
from pbs_hooks.state.snapshot import Snapshot
from placement.capacity.user_cap import Use
from placement.request.select import TAG_KEY

from .reconcile import Outcome, reconcile, tag_changes
from .user_cap import moved, restoring

# qmgr reads # as a comment and @ as the start of a server's name.
_ADDRESSABLE = re.compile(r"[A-Za-z0-9_.\[\]^/-]+")
_ASIDE_PERIODS = 10
# For each job, qalter ties up one of the host's 512 reserved ports for a minute. Without one, no PBS command works.
_JOBS_PER_MINUTE = 200

Log = Callable[[str], None]


def run_period(
    commands: Commands, state: State, sound: Optional[Config], jobs: Sequence[Job], uses: Sequence[Use], log: Log
) -> None:
    """`sound` is the config, unless that is broken."""
    refused, claims, live, config = state.marked(REFUSED), state.claims(), read_live(commands), sound or Config()
    cluster, nodes, tags = live.cluster, live.nodes, tags_of(live.nodes)
    site = Site(config, live.scheduled or frozenset())
    reconfigured = sound and site != Site.shown_in(live.settings)
    if reconfigured:
        _qmgr(commands, [site.qmgr_line()], log)
    try:
        known, rebuilt = state.snapshot().sets, False
    except Error:
        known, rebuilt = {}, True
    outcome = reconcile(
        cluster, load_of(nodes, cluster.inventory), known, list(claims.values()), jobs, config, int(time.time())
    )
    for problem in outcome.problems:
        log(problem)
    changes = tag_changes(outcome.members, cluster.inventory.table.names, tags)
    # Vnodes first: a set in the snapshot is a promise that its tag is there.
    _tag(commands, changes, log)
    state.save(Snapshot(cluster, outcome.sets, outcome.load))
    state.forget(claims)
    _alter(commands, state, outcome, log)
    capped = sound and _cap(commands, live, sound, uses, log)
    # A vnode that leaves a set counts too: the guard may just have refused it, and that starts no cycle.
    retagged = (wanted ^ tags[vnode] for vnode, wanted in changes.items() if _ADDRESSABLE.fullmatch(vnode))
    mended = bool(any(each & outcome.members.keys() for each in retagged) or rebuilt or reconfigured)
    returned = _returned(state, jobs)
    if not mended:
        _set_aside(commands, state, refused, [job for job in jobs if job.id not in outcome.alterations], config, log)
    state.forget(refused.values())
    if returned or mended or capped or refused or outcome.alterations:
        start_cycle(commands)


def _set_aside(
    commands: Commands, state: State, refused: Container[str], jobs: Sequence[Job], config: Config, log: Log
) -> None:
    """A refused subjob ends the scheduler's cycle. If nothing was mended, its array must make way for other jobs."""
    for job in jobs if refused else ():
        if job.id.partition(".")[0] in refused and job.state in "QB":
            log(f"{job.id}: the guard has refused a subjob, so the array waits for {_ASIDE_PERIODS} periods.")
            _qalter(commands, _at(int(time.time()) + _ASIDE_PERIODS * config.period), [job.id], log)
            state.mark(ASIDE, job.id)


def _returned(state: State, jobs: Sequence[Job]) -> bool:
    """Whether an array's time aside is over, which starts no cycle if it has begun."""
    aside = state.marked(ASIDE)
    waiting = {job.id.partition(".")[0] for job in jobs if job.state == "W"} if aside else set()
    over = [path for array, path in aside.items() if array not in waiting]
    state.forget(over)
    return bool(over)


def _cap(commands: Commands, live: Live, config: Config, uses: Sequence[Use], log: Log) -> bool:
    """Whether the cap has changed."""
    try:
        if config.user_cap.enabled:
            changes = list(filter(None, [moved(config.user_cap, live, uses, config.period, int(time.time()))]))
        else:
            changes = list(restoring(live.settings.server))
        for change in changes:
            commands.qmgr([change.line])
            log(change.message)
    except Error as error:
        log(f"the user cap stays as it is: {error}")
        return False
    return bool(changes)


def _tag(commands: Commands, changes: Mapping[str, Set[str]], log: Log) -> None:
    lines = []
    for vnode, tags in changes.items():
        if not _ADDRESSABLE.fullmatch(vnode):
            log(f"qmgr cannot name the vnode {vnode}, so it stays out of every set.")
        elif tags:
            lines.append(f'set node {vnode} resources_available.{TAG_KEY} = "{",".join(sorted(tags))}"')
        else:
            lines.append(f"unset node {vnode} resources_available.{TAG_KEY}")
    _qmgr(commands, lines, log)


def _qmgr(commands: Commands, lines: Sequence[str], log: Log) -> None:
    try:
        commands.qmgr(lines)
    except Error as error:
        log(str(error))  # Most likely a vnode was deleted meanwhile. The next period tries again.


def _alter(commands: Commands, state: State, outcome: Outcome, log: Log) -> None:
    """What is left over is done in a later period. A wait that is not cut short ends by itself."""
    now = int(time.time())
    recent = [moment for moment in state.altered() if now - 60 < moment <= now]
    alterations = list(outcome.alterations.items())[: max(0, _JOBS_PER_MINUTE - len(recent))]
    releases = list(outcome.releases.items())[: max(0, _JOBS_PER_MINUTE - len(recent) - len(alterations))]
    if alterations or releases:
        state.note_altered(recent + [now] * (len(alterations) + len(releases)))
    for job, changes in alterations:
        if any('"' in value and "'" in value for value in changes.values()):
            log(f"{job}: qalter cannot carry a select with both kinds of quote. The runjob hook will correct it.")
        else:
            _qalter(commands, [f"-l{key}={_whole(value)}" for key, value in changes.items()], [job], log)
    by_start: Dict[Optional[int], List[str]] = {}
    for job, start in releases:
        by_start.setdefault(start, []).append(job)
    for start, waiting in by_start.items():
        # A time that has passed unsets Execution_Time. The job keeps any hold, and a cycle starts only if allowed.
        _qalter(commands, [*_at(start or int(time.time()) - 60), "-W", "comment="], waiting, log)


def _at(moment: int) -> List[str]:
    return ["-a", time.strftime("%Y%m%d%H%M.%S", time.gmtime(moment))]


def _whole(value: str) -> str:
    """Quoted so that qalter hands on exactly `value`. It strips the kind of quote that it meets first."""
    return f"'{value}'" if '"' in value else f'"{value}"'


def _qalter(commands: Commands, options: List[str], jobs: List[str], log: Log) -> None:
    try:
        commands.run("qalter", *options, *jobs)
    except Error as error:
        log(str(error))  # The job may have started or gone since this period began.
