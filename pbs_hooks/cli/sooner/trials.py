"""Judging a changed request as if it were submitted now: by our hook, by PBS's limits, and against the calendar."""

import contextlib
import shlex
from typing import Dict, Mapping, Optional

import attr

from nodefilter.errors import Error
from pbs_hooks.check.dry_run import hook_changes
from pbs_hooks.check.prospect import Prospect, prospect_of
from pbs_hooks.job.acceptance import routed
from pbs_hooks.job.job import Job
from pbs_hooks.qsub.options import Submission, read_request
from pbs_hooks.server.calendars import Work, holds_of
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.queues import limit_entries
from pbs_hooks.state.site import Site
from placement.capacity.cluster import Cluster
from placement.explain.explanation import CannotRun
from placement.planner.chunks import is_plain
from placement.request.chunk_filter import ChunkFilter
from placement.vnodes.bitset import VnodeSet, intersection, union

from .draft import Draft
from .order import is_placed_in_order


@attr.frozen
class Waiting:
    """A `job` that has to wait, with its request as a `draft`, and the queue that a changed one is `sent_to`.

    If it `keeps_filters`, it is queued or has them in a script, so a filter that the new options leave out would stay.
    """

    job: Job
    draft: Draft
    sent_to: str
    keeps_filters: bool


class Trials:
    """Tries changes to one waiting job. `present` is the job's prospect as it is."""

    def __init__(self, waiting: Waiting, site: Site, settings: ServerSettings, work: Work, now: int) -> None:
        self._waiting = waiting
        self._settings = settings
        self._work = work
        self._now = now
        self._site = _cautious(site, work, waiting.job)
        self._known: Dict[str, Optional[Prospect]] = {}
        self.present = prospect_of(waiting.job, site, now)
        self._forbidden = ~self._allowed_by_the_site() & ~_vnodes_of(self.present, site.cluster)

    def to_submit(self, draft: Draft) -> Draft:
        """Give a changed request as its owner has to type it."""
        if not self._waiting.keeps_filters:
            return draft
        return draft.in_place_of(self._waiting.draft, self._site.cluster.queue(self._waiting.job.queue).defaults)

    def prospect(self, draft: Draft) -> Optional[Prospect]:
        """Judge a changed request. None means that it is refused, or would lift a filter of the site's."""
        options = self.to_submit(draft).options()
        if options not in self._known:
            self._known[options] = None
            with contextlib.suppress(Error):
                self._known[options] = self._judged(options)
        return self._known[options]

    def _judged(self, options: str) -> Optional[Prospect]:
        try:
            job = self._queued(options)
        except CannotRun as error:
            return Prospect(error.explanation.summary, never=True)
        prospect = prospect_of(job, self._site, self._now)
        if prospect.never:
            return prospect
        if _vnodes_of(prospect, self._site.cluster) & self._forbidden or self._is_at_a_limit(job):
            return None
        if prospect.plan and prospect.desired and is_placed_in_order(prospect.plan, prospect.desired.option.context):
            return prospect
        return attr.evolve(prospect, startable=False, start=None)

    def _queued(self, options: str) -> Job:
        """Make the job that qsub, our hook and the server would make of these options."""
        cluster = self._site.cluster
        old = self._waiting.job
        arguments = tuple(shlex.split(options))
        sent = read_request(arguments, "").resources
        queue = self._waiting.sent_to
        submission = Submission(sent, arguments=arguments, user=old.owner, queue=queue, copies=old.copies)
        changed = {**sent, **hook_changes(submission, self._site, self._now)}
        resources = {name: str(value) for name, value in changed.items() if value not in (None, "")}
        destination, filled = routed(resources, old.owner, cluster.queue(queue), cluster)
        return Job.new(old.owner, destination.name, filled, old.copies)

    def _allowed_by_the_site(self) -> VnodeSet:
        """The vnodes that are not spare, and pass the queue's own filter. A request could lift either."""
        cluster = self._site.cluster
        config = self._site.config
        desired = self.present.desired
        is_plain_job = desired is not None and is_plain(desired.option.request, cluster)
        of_the_queue = ChunkFilter.of(cluster.queue(self._waiting.job.queue).default_filters(), config.aliases)
        return intersection(map(cluster.matched, [of_the_queue, *config.keeping_off_spare(is_plain_job)]))

    def _is_at_a_limit(self, job: Job) -> bool:
        """Whether its owner, or everybody together, already runs as many jobs as the server or its queue allows."""
        running = self._work.running
        in_its_queue = [each for each in running if each.get("queue") == job.queue]
        scopes = [(self._settings.server, running), (self._settings.queues.get(job.queue, {}), in_its_queue)]
        for attributes, jobs in scopes:
            own = sum(each.get("Job_Owner", "").partition("@")[0] == job.owner for each in jobs)
            entries = _limits_on_running(attributes)
            for_the_owner = entries.get(f"u:{job.owner}") or entries.get("u:PBS_GENERIC", "")
            for limit, number in ((entries.get("o:PBS_ALL", ""), len(jobs)), (for_the_owner, own)):
                if limit.isdigit() and number >= int(limit):
                    return True
        return False


def _limits_on_running(attributes: Mapping[str, str]) -> Dict[str, str]:
    """Give `max_run` by whose limit it is, together with the older attributes that say the same."""
    older = {"o:PBS_ALL": attributes.get("max_running", ""), "u:PBS_GENERIC": attributes.get("max_user_run", "")}
    return {**older, **limit_entries(attributes.get("max_run", ""))}


def _cautious(site: Site, work: Work, job: Job) -> Site:
    """Keep off every vnode of which a top job or a reservation will take any part. A "now" must not rest on a guess."""
    holds = holds_of(work, site.cluster, however_small=True)
    calendar = attr.evolve(site.load.calendar, holds=holds)
    return attr.evolve(site, load=attr.evolve(site.load, calendar=calendar).for_job(job.id))


def _vnodes_of(prospect: Prospect, cluster: Cluster) -> VnodeSet:
    """The vnodes that the filters and the strings of a job's chunks allow."""
    specs = prospect.desired.option.specs if prospect.desired else ()
    return union(cluster.matched(spec.filter) & cluster.allowed_by(spec.chunk) for spec in specs)
