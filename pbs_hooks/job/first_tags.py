"""The tags that a request gets when it comes in."""

from typing import List, Optional

from pbs_hooks.state.site import Site

from .decide import Desired


def first_tags(desired: Desired, site: Site) -> List[Optional[str]]:
    """Give each chunk a tag that is on the vnodes, or a new one where there is none.

    A job that needs a fresh look gets a new one in any case, so it cannot start before the period has decided again.
    """
    found = {chunk: site.tagging.tag_for(chunk) for chunk in set(desired.chunks)}
    tags = [found[chunk] for chunk in desired.chunks]
    if _needs_a_fresh_look(desired, site):
        position = next((number for number, each in enumerate(desired.chunks) if each.chunk.count), 0)
        tags[position] = site.tagging.unwritten_tag(desired.chunks[position])
    return tags


def _needs_a_fresh_look(desired: Desired, site: Site) -> bool:
    """The scheduler preempts before the guard is asked, so a stale snapshot could cost other jobs their work."""
    if not desired.option.context.could_preempt or desired.plan.never:
        return False
    rests_on_our_writes = desired.group is not None or any(chunk.needs_tag for chunk in desired.chunks)
    return not desired.is_open or (site.is_outdated and rests_on_our_writes)
