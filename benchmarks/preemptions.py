"""Finding the preemptions in PBS's logs, and judging whether idle hosts would have done. It shares no code with us."""

import collections
import math
import re

from .live import logged_at

# The scheduler works on the vnodes as they were when its cycle began, so a host must have been idle for so long.
_SECONDS_OF_A_CYCLE = 2
_STEP = re.compile(r"(?m)^.*;Job;([^;]+);(Considering job to run|Job preempted by .*)$")
_END = re.compile(r"(?m)^.*;Job;([^;]+);Exit_status=")

# `vnodes` are in use, or held for a reservation, from the time `start` until `end`.
Use = collections.namedtuple("Use", "vnodes start end")


def preemptions(scheduler_log):
    """For each job that has preempted others, when it first did so."""
    found = {}
    considered = None
    for step in _STEP.finditer(scheduler_log):
        if step.group(2).startswith("Considering"):
            considered = step.group(1)
        else:
            found.setdefault(considered, logged_at(step.group(), ""))
    return found


def vnodes_in(exec_vnode):
    return {piece.strip("()").partition(":")[0] for piece in exec_vnode.split("+")}


def uses_by_jobs(starts, server_log):
    """`starts` has the time and exec_vnode of each start of each job. A suspended job still uses its vnodes."""
    ends = {found.group(1): logged_at(found.group(), "") for found in _END.finditer(server_log)}
    return [Use(vnodes_in(where), when, ends.get(job, math.inf)) for job in starts for when, where in starts[job]]


def was_needless(chunks, moment, uses, vnodes):
    """Whether each of the chunks could have had an idle host of its own, all of one model, at that moment."""
    busy = {name for use in uses if use.start <= moment <= use.end + _SECONDS_OF_A_CYCLE for name in use.vnodes}
    cores = max(int(re.search("ncpus=([0-9]+)", chunk.text).group(1)) for chunk in chunks)
    idle = collections.Counter(
        own["model"]
        for name, own in vnodes.items()
        if name == own["host"] and name not in busy and own["ncpus"] >= cores
        if all(chunk.allows(own) for chunk in chunks)
    )
    return max(idle.values(), default=0) >= sum(chunk.count for chunk in chunks)
