"""A live server's waiting jobs: why each one waits, when it would start, and what would start it sooner."""

import shlex
from typing import Dict, Hashable, List, Optional

import attr

from nodefilter import Filter
from nodefilter.errors import Error
from nodefilter.resolver import resolve
from pbs_hooks.check.as_written import options_of
from pbs_hooks.check.prospect import Prospect, likeness, prospect_of
from pbs_hooks.check.verdict import Verdict, judge_queued
from pbs_hooks.job.job import Job
from pbs_hooks.period.decisions import describe
from pbs_hooks.qsub.options import read_request
from pbs_hooks.server.calendars import Work
from pbs_hooks.server.clusters import VnodeResources, cluster_of
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.usage import copies_of
from pbs_hooks.server.vnode_state import load_with, tagging_of
from pbs_hooks.state.live import Live, assumed_scheduled, read_live
from pbs_hooks.state.site import Site
from placement.vnodes.bitset import NO_VNODES

from .listed import read_work
from .sooner import Draft, Suggestion, Waiting, suggestions
from .sources import load_config


class Server:
    """The server, read once however many jobs are asked about. Jobs that are alike are judged once.

    The vnodes that match `without` are taken to be gone, and `gone` has their names.
    """

    def __init__(self, commands: Commands, without: Optional[Filter] = None) -> None:
        live = read_live(commands)
        self.settings = live.settings
        self.work = read_work(commands, live.settings)
        config = load_config(None, live.settings)
        self.gone: List[str] = []
        if without:
            inventory = live.cluster.inventory
            self.gone = list(inventory.named(inventory.allowed(resolve(without, inventory.schema, config.aliases))))
            live = _without(live, self.gone, self.work)
        load = load_with(live.nodes, live.cluster, self.work)
        self.site = Site(live.cluster, load, tagging_of(live.nodes, live.cluster.inventory), config)
        self._prospects: Dict[Hashable, Prospect] = {}
        self._suggestions: Dict[Hashable, List[Suggestion]] = {}
        self.site.cluster.remember_matches()

    def verdict(self, job: Job) -> Verdict:
        """Judge a job, with the whole explanation."""
        try:
            return judge_queued(job, self._site_for(job), self.work.now)
        except Error as error:
            return Verdict.refusal(error)

    def prospect(self, job: Job) -> Prospect:
        """Judge a job quickly."""
        key = likeness(job)
        if key not in self._prospects:
            try:
                self._prospects[key] = prospect_of(job, self._site_for(job), self.work.now)
            except Exception as error:  # One job's damaged plan must not hide all the others.
                self._prospects[key] = Prospect(describe(error), never=True)
        return self._prospects[key]

    def sooner(self, job: Job) -> List[Suggestion]:
        """Find changes that would start a job sooner. There are none while something other than vnodes holds it."""
        if not job.alterable or not job.is_eligible or self.prospect(job).desired is None:
            return []
        if self.site.cluster.queue(job.queue).routes or self._runs_its_most_subjobs(job):
            return []
        key = likeness(job)
        if key not in self._suggestions:
            self._suggestions[key] = self._search(job)
        return self._suggestions[key]

    def _runs_its_most_subjobs(self, job: Job) -> bool:
        attributes = self.work.jobs.get(job.id, {})
        most = attributes.get("max_run_subjobs", "")
        _, running = copies_of(job.id, attributes)
        return most.isdigit() and running >= int(most)

    def _search(self, job: Job) -> List[Suggestion]:
        site = self._site_for(job)
        try:
            arguments = shlex.split(" ".join(options_of(job, site.cluster)))
            draft = Draft.of(read_request(arguments, ""), arguments, site.cluster)
            own_aliases = dict(job.stored_request().request.aliases)
        except Error:
            return []
        if own_aliases:
            site = attr.evolve(site, config=attr.evolve(site.config, aliases={**site.config.aliases, **own_aliases}))
        # qalter takes the chunks of a job with a filter only as a select.
        waiting = Waiting(job, draft.with_chunks(draft.chunks), job.queue, keeps_filters=True)
        return suggestions(waiting, site, self.settings, self.work, self.work.now)

    def _site_for(self, job: Job) -> Site:
        """A top job does not stand in its own way."""
        load = self.site.load.for_job(job.array_id if job.is_subjob else job.id)
        return self.site if load is self.site.load else attr.evolve(self.site, load=load)


def _without(live: Live, gone: List[str], work: Work) -> Live:
    """Give the cluster as it would be once these vnodes have been deleted."""
    nodes = dict(live.nodes)
    for name in gone:
        del nodes[name]
    inventory, _ = VnodeResources.of(nodes, live.settings).usable_inventory()
    scheduled = live.scheduled or assumed_scheduled(live.settings)
    cluster = cluster_of(nodes, live.settings, scheduled, work.reservations, inventory)
    # A reservation is known by its vnodes. With none left, its queue would pass for one that may use any others.
    for name, queue in live.cluster.queues.items():
        if queue.reserved and not cluster.queue(name).reserved:
            cluster.queues[name] = attr.evolve(queue, vnodes=NO_VNODES, shares={})
    return attr.evolve(live, cluster=cluster, nodes=nodes)
