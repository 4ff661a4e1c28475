"""What must change on each job: the patch for its decision, our waits, and its comment. No I/O."""

import enum
from typing import AbstractSet, Dict, Mapping, Optional

import attr

from nodefilter.errors import excerpt
from pbs_hooks.codec import plan_fields
from pbs_hooks.job import trail
from pbs_hooks.job.desired import is_larger
from pbs_hooks.job.job import Job
from pbs_hooks.job.patch import patch
from pbs_hooks.job.record import digest
from pbs_hooks.job.waits import refused_at, wait_after_refusal
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY
from placement.request.terms import TAG_KEY
from placement.vnodes.bitset import NO_VNODES, VnodeSet

from .allocation import Allocation
from .decisions import Decision
from .reading import View

OUR_COMMENT = "nodefilter: "
# A stored reason may have been shortened, so only so much is compared.
_START_OF_A_COMMENT = 100


class Sort(enum.IntEnum):
    """The sorts of alteration, in the order in which they are made."""

    AFTER_A_REFUSAL = 0
    AS_ROOT = 1
    AS_OWNER = 2
    COMMENT = 3


@attr.frozen
class Alteration:
    """A change that the period is to make to one job.

    `resources` and other `attributes` are named as in `qstat -f`, and "" unsets one. The `story` is for the log.
    """

    job: Job
    sort: Sort
    resources: Dict[str, str] = attr.Factory(dict)
    attributes: Dict[str, str] = attr.Factory(dict)
    story: str = ""

    @property
    def stamped(self) -> Dict[str, str]:
        """The resources with the job's digest. Our modifyjob hook refuses them if somebody has altered it since."""
        if self.sort is Sort.COMMENT:
            return {}
        plan = self.resources.get(PLAN_KEY) or self.job.resources.get(PLAN_KEY)
        return {**self.resources, PLAN_KEY: plan_fields(plan).with_values(was=digest(self.job)).text}


@attr.frozen
class Events:
    """What has happened to jobs, each with its reason.

    The guard has `refused` some, and a cause of refusals may have gone at the time `mended_at`. PBS has `denied` others
    a change that we made as their owner. `comments` has what a job is to be told. Another hook refuses our
    alterations of the `unalterable` jobs.
    """

    refused: Mapping[str, str]
    mended_at: int
    denied: Mapping[str, str]
    comments: Mapping[str, str]
    unalterable: AbstractSet[str] = frozenset()


@attr.frozen
class Alterations:
    """Works out the alteration that each job needs. No job should wait for the tags of the `unwritable` vnodes."""

    view: View
    allocation: Allocation
    events: Events
    unwritable: VnodeSet
    now: int

    def of(self, job: Job, decision: Optional[Decision]) -> Optional[Alteration]:
        """What must change on this job, if anything."""
        if job.id in self.events.refused and job.is_eligible:
            return self._after_a_refusal(job, decision)
        if job.id in self.events.denied:
            stored = attr.evolve(job.stored_request(), kept=excerpt(self.events.denied[job.id], 400))
            return Alteration(job, Sort.AS_ROOT, {REQUEST_KEY: stored.encode()}, story=trail.kept(stored))
        mending = decision and (self._patch(job, decision) or self._end_of_wait(job, decision))
        return mending or self._comment(job, decision)

    def _after_a_refusal(self, job: Job, decision: Optional[Decision]) -> Alteration:
        """The job waits, and is mended afterwards, since another hook may refuse that.

        A plain job has only been queued before the site's filter came, so it is mended at once where that is possible.
        """
        if decision and not job.is_guarded and job.id not in self.events.unalterable:
            mending = self._patch(job, decision)
            if mending:
                return mending
        return waiting_after_refusal(job, self.events.refused[job.id], self.now)

    def _patch(self, job: Job, decision: Decision) -> Optional[Alteration]:
        """A job keeps its old tags until the new ones are on the vnodes, unless the old ones could misplace it."""
        desired = decision.desired
        is_served = job.id not in self.allocation.over_limit and self._has_its_tags(job)
        if not is_served and not self._is_exposed(decision):
            return None
        resources = patch(decision.record, desired, self.allocation.tags[job.id], self.now)
        if not resources:
            return None
        story = trail.patched(job.resources, resources, desired.reason if PLAN_KEY in resources else "")
        if is_larger(desired, decision.record):
            return Alteration(job, Sort.AS_OWNER, resources, story=story)
        # What the scheduler has said of the old select is no evidence for the new one.
        attributes = {"comment": ""} if job.is_eligible and job.comment else {}
        return Alteration(job, Sort.AS_ROOT, resources, attributes, story)

    def _has_its_tags(self, job: Job) -> bool:
        actual = self.view.tagging.tags
        wanted = self.allocation.wanted.tags
        tags = filter(None, self.allocation.tags[job.id])
        return not any((actual.get(tag, NO_VNODES) ^ wanted.get(tag, NO_VNODES)) & ~self.unwritable for tag in tags)

    def _is_exposed(self, decision: Decision) -> bool:
        """Whether it may be offered vnodes that its request excludes."""
        cluster = self.view.cluster
        for planned in decision.record.present:
            tag = planned.chunk.get(TAG_KEY)
            offered = self.view.tagging.tags.get(tag, NO_VNODES) if tag else cluster.inventory.all
            if offered & cluster.allowed_by(planned.chunk) & ~cluster.matched(planned.filter):
                return True
        return False

    def _end_of_wait(self, job: Job, decision: Decision) -> Optional[Alteration]:
        if not job.is_in_our_wait or not self._has_its_tags(job):
            return None
        if refused_at(job) >= max(self.events.mended_at, decision.record.plan.since):
            return None
        start = job.stored_request().start or 0
        attributes = {"Execution_Time": str(start) if start > self.now else "", "comment": ""}
        return Alteration(job, Sort.AS_ROOT, attributes=attributes, story="its wait is over")

    def _comment(self, job: Job, decision: Optional[Decision]) -> Optional[Alteration]:
        """The scheduler writes over that of an eligible job, and a restart of the server forgets any."""
        text = self.events.comments.get(job.id)
        if text is None and decision is None:
            return None
        if text is None and job.is_in_our_wait:
            text = job.stored_request().reason or ""
        if text is None:
            is_due = job.comment.startswith(OUR_COMMENT)
        else:
            is_due = self.view.is_whole and text[:_START_OF_A_COMMENT] not in job.comment
        return (
            Alteration(job, Sort.COMMENT, attributes={"comment": OUR_COMMENT + text if text else ""})
            if is_due
            else None
        )


def waiting_after_refusal(job: Job, reason: str, now: int) -> Alteration:
    """The alteration that takes a job out of the scheduler's way, after the guard has refused it for this reason."""
    wait = wait_after_refusal(job, reason, now)
    attributes = {"Execution_Time": str(wait.until), "comment": OUR_COMMENT + wait.reason}
    return Alteration(job, Sort.AFTER_A_REFUSAL, wait.resources, attributes, f"it is made to wait: {wait.reason}")
