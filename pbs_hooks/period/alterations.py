"""What must change on each job, given the terms that it is to have. No I/O."""

from typing import AbstractSet, Dict, Mapping, Optional, Sequence, Tuple

import attr

from pbs_hooks.job import trail
from pbs_hooks.job.job import Job
from pbs_hooks.job.stored import StoredPlan
from pbs_hooks.job.waits import Wait, refused_at, wait_after_refusal, wait_for_a_set
from pbs_hooks.names import PLAN_KEY, REQUEST_KEY
from pbs_hooks.server.pbsnodes import section
from placement.request.select import format_select, parse_select
from placement.request.terms import Terms, is_term, without_terms
from placement.vnodes.bitset import VnodeSet

from .allocation import Allocation
from .reading import View
from .reviews import Review

OUR_COMMENT = "nodefilter: "
# Release 0.1.0 wrote the second.
_OUR_COMMENTS = (OUR_COMMENT, "Waiting for nodefilter")
_MAKING_WAY = "the guard has refused a subjob, so the array makes way for other jobs."


@attr.frozen
class Alteration:
    """`attributes` are named as in `qstat -f`, and "" unsets one. The `story` is for the log."""

    job: Job
    attributes: Dict[str, str]
    is_urgent: bool = False
    story: str = ""

    @property
    def is_only_a_comment(self) -> bool:
        return self.attributes.keys() == {"comment"}


@attr.frozen
class Events:
    """What has happened to jobs.

    The guard has just refused the `refused`. A cause of refusals may have gone at the time `mended_at`.
    The `problems` are all that jobs have, and those of the `newly_troubled` have not been shown yet.
    `advice` is for jobs that the scheduler does not place, by id and digest.
    """

    refused: AbstractSet[str] = frozenset()
    mended_at: int = 0
    problems: Mapping[str, str] = attr.Factory(dict)
    newly_troubled: AbstractSet[str] = frozenset()
    advice: Mapping[Tuple[str, str], str] = attr.Factory(dict)


@attr.frozen
class Alterations:
    """`unwritable` are the vnodes whose marks and tags no job should wait for."""

    view: View
    allocation: Allocation
    events: Events
    unwritable: VnodeSet
    now: int

    def of(self, job: Job, review: Optional[Review]) -> Optional[Alteration]:
        if not job.alterable:
            return None
        # The guard cannot make an array wait, and each refused subjob ends the scheduler's cycle.
        must_make_way = job.id in self.events.refused and job.is_array and job.is_eligible
        if must_make_way:
            # Its select is mended afterwards, since another hook may refuse that.
            attributes = _waiting(wait_after_refusal(job, self.now), _MAKING_WAY)
        else:
            attributes = self._of_select(job, review) if review else {}
            attributes.update(self._of_wait(job, review))
        story = _story(job, attributes, review)
        if attributes:
            # Our modifyjob hook refuses it if the job no longer has this digest.
            attributes.setdefault(_key(PLAN_KEY), StoredPlan.restamped(job.resources.get(PLAN_KEY), job.digest))
        if "comment" not in attributes:
            attributes.update(self._of_comment(job, review))
        return Alteration(job, attributes, must_make_way, story) if attributes else None

    def _of_select(self, job: Job, review: Review) -> Dict[str, str]:
        terms = self.allocation.terms.get(job.id)
        if terms is None:
            return {}
        if not review.moved and terms == [matched.terms for matched in review.present]:
            return {}
        # A job keeps its old terms until the new ones are on the vnodes, unless the old ones could misplace it.
        is_exposed = not all(matched.is_safe(matched.terms, self.view.marking) for matched in review.present)
        if not self._are_safe(review, terms) or not (is_exposed or self._are_complete(review, terms)):
            return {}
        chunks = [own.put_in(matched.chunk) for own, matched in zip(terms, review.wanted)]
        present = review.chunks.stored_plan
        moved = review.moved
        plan = StoredPlan.of(moved.planned_chunks, self.view.cluster, self.now, moved.grouping) if moved else present
        option = moved.option if moved else None
        plan = attr.evolve(plan, alternative=option.plan.alternative if option else present.alternative)
        if chunks == review.chunks.select and plan.has_choices_of(present):
            return {}
        resources = job.with_select(chunks)
        if option:
            resources[REQUEST_KEY] = attr.evolve(job.stored_request(), request=option.request).encode()
            resources["walltime"] = option.walltime or ""
        if moved and moved.place:
            resources["place"] = moved.place
        resources[PLAN_KEY] = attr.evolve(plan, was=job.digest).encode()
        if job.is_guarded and REQUEST_KEY not in job.resources:
            resources[REQUEST_KEY] = job.request_to_store().encode()
        return {_key(name): text for name, text in resources.items()}

    def _are_safe(self, review: Review, terms: Sequence[Terms]) -> bool:
        return all(matched.is_safe(own, self.view.marking) for own, matched in zip(terms, review.wanted))

    def _are_complete(self, review: Review, terms: Sequence[Terms]) -> bool:
        """A vnode that is not ready does not count. The job must have its new terms before that becomes so."""
        counted = ~self.unwritable
        if self.view.marking.ready:
            counted &= self.view.marking.ready
        return not any(matched.lost(own, self.view.marking) & counted for own, matched in zip(terms, review.wanted))

    def _of_wait(self, job: Job, review: Optional[Review]) -> Dict[str, str]:
        if job.id in self.allocation.over_limit and job.is_eligible and job.is_guarded:
            reason = f"the job waits until earlier ones have started, as {self.allocation.over_limit[job.id]}."
            return _waiting(wait_for_a_set(job, self.now), reason)
        if review and job.is_in_our_wait and self._may_go_on(job, review):
            start = job.stored_request().start or 0
            return {"Execution_Time": str(start) if start > self.now else "", "comment": ""}
        return {}

    def _may_go_on(self, job: Job, review: Review) -> bool:
        terms = self.allocation.terms.get(job.id)
        if terms is None or refused_at(job) >= max(self.events.mended_at, review.chunks.stored_plan.since):
            return False
        return self._are_safe(review, terms) and self._are_complete(review, terms)

    def _of_comment(self, job: Job, review: Optional[Review]) -> Dict[str, str]:
        problem = self.events.problems.get(job.id)
        if problem:
            # The scheduler writes over the comment of an eligible job, and the guard's refusal then says the same.
            is_due = job.id in self.events.newly_troubled or not job.is_eligible
            return {"comment": OUR_COMMENT + problem} if is_due and OUR_COMMENT not in job.comment else {}
        advice = self.events.advice.get((job.id, job.digest)) if job.is_eligible else None
        if advice:
            return {} if job.comment.startswith(OUR_COMMENT) else {"comment": OUR_COMMENT + advice}
        if review and job.comment.startswith(_OUR_COMMENTS) and not job.is_in_our_wait:
            return {"comment": ""}
        return {}


def _key(resource: str) -> str:
    return f"Resource_List.{resource}"


def _story(job: Job, attributes: Mapping[str, str], review: Optional[Review]) -> str:
    if attributes.get("comment"):
        return attributes["comment"][len(OUR_COMMENT) :]
    changed = section(attributes, _key(""))
    if not changed:
        return "its wait is over" if attributes else ""
    after = {**job.resources, **changed}
    if "select" not in changed:
        # PBS makes the select again from the job-wide terms.
        terms = {name: text for name, text in after.items() if text and is_term(name)}
        after["select"] = format_select(
            without_terms(each).with_values(terms) for each in parse_select(after["select"])
        )
    return trail.moved(after, review.moved.reason) if review and review.moved else trail.recompiled(after)


def _waiting(wait: Wait, reason: str) -> Dict[str, str]:
    resources = {_key(name): text for name, text in wait.resources.items()}
    return {**resources, "Execution_Time": str(wait.until), "comment": OUR_COMMENT + reason}
