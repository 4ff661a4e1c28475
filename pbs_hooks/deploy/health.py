"""For `doctor`: the snapshot and the tags against the vnodes, and the jobs that the period cannot serve."""

import time
from typing import Iterator, Sequence

from nodefilter.errors import Error, excerpt, plural, printable
from pbs_hooks.check.prospect import stranded
from pbs_hooks.config import Config
from pbs_hooks.job.decide import keep
from pbs_hooks.job.job import Job
from pbs_hooks.job.record import Record
from pbs_hooks.names import PERIODIC_HOOK
from pbs_hooks.period.altering import CANNOT_ALTER
from pbs_hooks.period.decisions import describe
from pbs_hooks.period.memory import Memory
from pbs_hooks.server.vnode_state import tagging_of
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import Live
from pbs_hooks.state.site import Site
from placement.vnodes.bitset import NO_VNODES, count, union
from placement.vnodes.folding import abridged

from .findings import Finding


def snapshot_findings(state: State, live: Live, config: Config) -> Iterator[Finding]:
    """Compare the snapshot and its tags with the vnodes as they are now."""
    wait = f"Wait {2 * config.period} s. If this stays, look for {PERIODIC_HOOK} in the server's log."
    try:
        snapshot = state.snapshot()
    except Error:
        yield Finding("snapshot", f"missing or damaged, in {state.folder}.", wait)
        return
    age = max(0, int(time.time() - state.snapshot_file.stat().st_mtime))
    inventory = live.cluster.inventory
    if snapshot.cluster.inventory.table != inventory.table:
        yield Finding("snapshot", f"written {age:,} s ago, and the vnodes have changed since.", wait)
        return
    yield Finding("snapshot", f"written {age:,} s ago, and nothing that filters use has changed since")
    # A tag that is offered on no vnode is on its way, or on its way out.
    offered = {tag: vnodes for tag, vnodes in snapshot.tagging.tags.items() if vnodes}
    actual = tagging_of(live.nodes, inventory).tags
    wrong = union(vnodes ^ actual.get(tag, NO_VNODES) for tag, vnodes in offered.items())
    if wrong:
        yield Finding("tags", f"wrong on {plural(count(wrong), 'vnode')}: {abridged(inventory.named(wrong))}", wait)
    else:
        yield Finding("tags", f"{plural(len(offered), 'tag')} in place")


def job_faults(jobs: Sequence[Job], state: State, live: Live, config: Config) -> Iterator[Finding]:
    """Find our jobs and reservations that cannot be read, altered or started."""
    site = Site.idle(live.cluster, config)
    yield from _stranded_jobs([job for job in jobs if job.is_ours or site.cluster.queue(job.queue).required], site)
    for job in (job for job in jobs if job.is_ours and (job.alterable or job.is_reservation)):
        try:
            keep(Record.of(job, site.cluster, config.aliases), site, int(time.time()))
        except Exception as error:
            yield Finding("jobs", f"{job.id}: {describe(error)}", "Alter or delete the job.")
            continue
        if job.state == "W" and job.is_in_our_wait and job.stored_request().refusals > 1:
            reason = printable(job.stored_request().reason or job.comment)
            problem = f"{job.id}: its start is refused again and again. {reason}"
            yield Finding("jobs", problem, "Mend the other faults, or alter or delete the job.")
    reservations = {job.id for job in jobs if job.is_reservation and job.exec_vnode}
    for name, text in Memory.read(state).problems.items():
        if name in reservations:
            yield Finding("jobs", f"{name}: {text}", "Its owner should submit it again.")
        elif text.startswith(CANNOT_ALTER):
            cure = "If another hook refuses, have it accept root's alterations that set nf_plan."
            yield Finding("jobs", f"{name}: {text}", cure)


def _stranded_jobs(jobs: Sequence[Job], site: Site) -> Iterator[Finding]:
    """It is no fault at a site that has jobs wait for vnodes which do not exist yet."""
    names = list(stranded(jobs, site, int(time.time())))
    if not names:
        return
    text = f"no vnodes can run {plural(len(names), 'waiting job')}: {excerpt(' '.join(names), 200)}"
    cure = "Give stranded jobs their vnodes back, or alter or delete them. For the reasons, run: nodefilter why --all"
    yield Finding("jobs", text, None if site.config.no_match == "queue" else cure)
