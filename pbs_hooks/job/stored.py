"""What a job keeps in its read-only resources, as values. `pbs_hooks/codec.py` reads and writes their text."""

import contextlib
import functools
import itertools
from typing import Iterator, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error
from pbs_hooks.codec import StoredFields, plan_fields, request_fields
from placement.capacity.cluster import Cluster
from placement.capacity.queues import Queue
from placement.planner.chunks import PlannedChunk, same_values
from placement.request.chunk_filter import Pairs
from placement.request.place import with_group
from placement.request.request import Request, WholeAlternative

_ALIAS = "alias."
_BOUND = "is."
_SAME = "same."


@contextlib.contextmanager
def _decoding(stored: StoredFields) -> Iterator[List[Tuple[str, str]]]:
    try:
        if not stored.is_of_our_version:
            raise ValueError(stored.text)
        yield stored.pairs()
    except (ValueError, IndexError):
        raise Error("the job's stored request is damaged, or from a later release of nodefilter.") from None


def _number(text: Optional[str]) -> Optional[int]:
    return None if text is None else int(text)


def _alternative_pairs(request: Request) -> Iterator[Tuple[str, object]]:
    for number, each in enumerate(request.alternatives, 1):
        yield f"select{number}", each.select
        yield f"walltime{number}", each.walltime


def _read_alternatives(fields: Mapping[str, str]) -> Tuple[WholeAlternative, ...]:
    numbers = itertools.takewhile(lambda number: f"select{number}" in fields, itertools.count(1))
    return tuple(WholeAlternative(fields[f"select{number}"], fields.get(f"walltime{number}")) for number in numbers)


@attr.frozen
class StoredRequest:
    """The value of `nf_request`: the `request` and the `place` that the owner wrote, and what we note beside them.

    `wait` is the Execution_Time that we set for a `reason`, and `start` the owner's own.
    `added` has the job-wide resources that say the filter of a job with no select. A reservation has no `nf_plan`, so
    it keeps its `plan` here, and the select as it was `rewritten`, from which pbs_ralter may drop specifications.
    `refusals` counts the starts that the guard has refused. A job is `kept` at its size for the reason given there.
    """

    request: Request
    wait: Optional[int] = None
    start: Optional[int] = None
    added: Tuple[str, ...] = ()
    plan: Optional[str] = None
    refusals: int = 0
    rewritten: Optional[str] = None
    reason: Optional[str] = None
    kept: Optional[str] = None
    place: Optional[str] = None

    def encode(self) -> str:
        """Write it as the text of `nf_request`. The filters that the site imposes are left out."""
        pairs = [
            ("select", self.request.select),
            ("place", self.place),
            *(("filter", text) for text in self.request.own_filters),
            *((_ALIAS + name, text) for name, text in self.request.aliases),
            *_alternative_pairs(self.request),
            ("wait", self.wait),
            ("start", self.start),
            *(("added", name) for name in self.added),
            ("plan", self.plan),
            ("refusals", self.refusals or None),
            ("rewritten", self.rewritten),
            ("reason", self.reason),
            ("kept", self.kept),
        ]
        return request_fields().with_pairs(pairs).text

    @classmethod
    @functools.lru_cache(maxsize=4)
    def decode(cls, text: str) -> "StoredRequest":
        """Read the text of `nf_request`, or raise `Error` if it is damaged or from a later release."""
        with _decoding(request_fields(text)) as pairs:
            fields = dict(pairs)
            request = Request(
                fields.get("select"),
                tuple(value for key, value in pairs if key == "filter"),
                tuple((key[len(_ALIAS) :], value) for key, value in pairs if key.startswith(_ALIAS)),
                _read_alternatives(fields),
            )
            added = tuple(value for key, value in pairs if key == "added")
            return cls(
                request,
                wait=_number(fields.get("wait")),
                start=_number(fields.get("start")),
                added=added,
                plan=fields.get("plan"),
                refusals=int(fields.get("refusals", 0)),
                rewritten=fields.get("rewritten"),
                reason=fields.get("reason"),
                kept=fields.get("kept"),
                place=fields.get("place"),
            )


@attr.frozen
class ChunkChoice:
    """What was chosen for one specification of the rewritten select.

    `source` is the number of the request's specification that it serves. `picks` and `bound` are as in `ChunkFilter`.
    """

    source: int
    picks: Tuple[int, ...] = ()
    bound: Pairs = ()


@attr.frozen
class Grouping:
    """The `group=` that we add to a job's `place`, so that the scheduler makes the job's choices.

    `place` is the job's without the group, and None until we have added it. If it is the queue's, it `is_default`.
    """

    group: str
    place: Optional[str] = None
    is_default: bool = False

    @classmethod
    def of(cls, group: str, own_place: str, queue: Queue) -> "Grouping":
        """Build the grouping for a job with its `own_place`, or with its queue's default if that is empty."""
        return cls(group, own_place or queue.default_place, is_default=not own_place)

    @property
    def place_with_group(self) -> str:
        """The value of `place` that the job is to have."""
        return with_group(self.place or "", self.group)

    def fits(self, queue: Queue) -> bool:
        """Say whether the group has been added to a place that still holds in this queue.

        The place no longer holds if it was a default, and the job has since come to a queue with another.
        """
        return self.place is not None and (not self.is_default or self.place == queue.default_place)

    def pairs(self) -> List[Tuple[str, object]]:
        """Return the keys and values that stand for it in `nf_plan`."""
        return [("group", self.group), ("default" if self.is_default else "place", self.place)]

    @classmethod
    def from_fields(cls, fields: Mapping[str, str]) -> Optional["Grouping"]:
        """Read it from the fields of `nf_plan`, or return None if they have no group."""
        if "group" not in fields:
            return None
        return cls(fields["group"], fields.get("default", fields.get("place")), is_default="default" in fields)


@attr.frozen
class StoredPlan:
    """The value of `nf_plan`: the choices that we have made for a job. It changes with the select.

    It was made at the time `since`, in place of a state of the job with the digest `was`. `same` has the value of each
    `pbs.same` for the execution hosts, which cannot work it out. The guard adds those that the scheduler chose.

    For a job with `select2`, the `alternative` that it has counts from 0. If the guard has put in what `else` has
    given, that `is_noted`, and does not bind the job when it is queued again. A job that `is_asking` for machines has
    plain resources and no tag.
    """

    chosen: Tuple[ChunkChoice, ...] = ()
    since: int = 0
    was: Optional[str] = None
    same: Pairs = ()
    grouping: Optional[Grouping] = None
    alternative: Optional[int] = None
    is_noted: bool = False
    is_asking: bool = False

    @classmethod
    def of(
        cls,
        planned_chunks: Sequence[PlannedChunk],
        cluster: Cluster,
        since: int,
        grouping: Optional[Grouping] = None,
        alternative: Optional[int] = None,
    ) -> "StoredPlan":
        """Build the plan that records what was chosen for these chunks at the time `since`."""
        chosen = tuple(ChunkChoice(each.source, each.filter.picks, each.filter.bound) for each in planned_chunks)
        same = tuple(same_values(planned_chunks, cluster).items())
        return cls(chosen, since, same=same, grouping=grouping, alternative=alternative)

    def choices(self, specs: int) -> Tuple[ChunkChoice, ...]:
        """Return what was chosen for each specification of the select.

        A job with nothing chosen need not store any. It gets an empty choice for each of its request's `specs`.
        """
        return self.chosen or tuple(map(ChunkChoice, range(specs)))

    def has_choices_of(self, other: "StoredPlan", specs: int) -> bool:
        """Say whether the other plan makes the same choices, whenever it was made. The request has so many `specs`."""
        own = (self.chosen, self.grouping, self.alternative, self.is_asking)
        return own == (other.choices(specs), other.grouping, other.alternative, other.is_asking)

    def encode(self) -> str:
        """Write it as the text of `nf_plan`, in which chunks and alternatives count from 1."""
        pairs: List[Tuple[str, object]] = [
            ("since", self.since),
            ("was", self.was),
            ("noted", 1 if self.is_noted else None),
            ("asking", 1 if self.is_asking else None),
        ]
        pairs.append(("alternative", None if self.alternative is None else self.alternative + 1))
        pairs += self.grouping.pairs() if self.grouping else []
        pairs += [(_SAME + name, text) for name, text in self.same]
        for each in self.chosen:
            pairs += [("chunk", each.source + 1), ("else", ".".join(str(pick + 1) for pick in each.picks) or None)]
            pairs += [(_BOUND + name, text) for name, text in each.bound]
        return plan_fields().with_pairs(pairs).text

    @staticmethod
    def is_grouped(text: Optional[str]) -> bool:
        """Say whether the job with this `nf_plan` has a `group=` of ours, or is about to get one."""
        return plan_fields(text).get("group") is not None

    @classmethod
    def decode(cls, text: str) -> "StoredPlan":
        """Read the text of `nf_plan`, or raise `Error` if it is damaged or from a later release."""
        with _decoding(plan_fields(text)) as pairs:
            chosen: List[ChunkChoice] = []
            for key, value in pairs:
                if key == "chunk":
                    chosen.append(ChunkChoice(int(value) - 1))
                elif key == "else":
                    chosen[-1] = attr.evolve(chosen[-1], picks=tuple(int(pick) - 1 for pick in value.split(".")))
                elif key.startswith(_BOUND):
                    chosen[-1] = attr.evolve(chosen[-1], bound=(*chosen[-1].bound, (key[len(_BOUND) :], value)))
            same = tuple((key[len(_SAME) :], value) for key, value in pairs if key.startswith(_SAME))
            fields = dict(pairs)
            alternative = int(fields["alternative"]) - 1 if "alternative" in fields else None
            since = int(fields.get("since", 0))
            return cls(
                tuple(chosen),
                since,
                fields.get("was"),
                same,
                Grouping.from_fields(fields),
                alternative,
                "noted" in fields,
                "asking" in fields,
            )
