"""Choosing the slots of a step. A slot goes by its host, and by its number among the job's ranks there."""

from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence, Set, Tuple

from nodefilter.errors import excerpt, plural

from ..allocation import Chunk, chunks_by_part, count_ranks
from .errors import StepError
from .options import Program

SlotsByHost = Dict[str, Set[int]]
_HostsSlots = Tuple[str, List[int]]


class Block(NamedTuple):
    """Ranks that follow each other on one host. `program` is the position of theirs on the command line."""

    program: int
    host: str
    slots: List[int]


def choose_slots(programs: Sequence[Program], chunks: Sequence[Chunk], taken: SlotsByHost) -> Optional[List[Block]]:
    """Give a step's slots in the order of its ranks, or None if too few are free."""
    taken = {host: set(slots) for host, slots in taken.items()}
    chosen: Dict[int, List[_HostsSlots]] = {}
    # Those with the least choice go first.
    for position in sorted(range(len(programs)), key=lambda at: (bool(programs[at].ranks), not programs[at].part)):
        found = _slots_for(programs[position], chunks, taken)
        if found is None:
            return None
        chosen[position] = found
        for host, slots in found:
            taken.setdefault(host, set()).update(slots)
    return [Block(position, host, slots) for position in sorted(chosen) for host, slots in chosen[position]]


def _slots_for(program: Program, chunks: Sequence[Chunk], taken: SlotsByHost) -> Optional[List[_HostsSlots]]:
    free: List[_HostsSlots] = []
    ranks_before: Dict[str, int] = {}
    for chunk in chunks:
        first = ranks_before.get(chunk.host, 0)
        ranks_before[chunk.host] = first + chunk.ranks
        if chunk.ranks and program.part.upper() in ("", chunk.part.upper()):
            in_use = taken.get(chunk.host, ())
            slots = [slot for slot in range(first, first + chunk.ranks) if slot not in in_use]
            if not program.ranks and len(slots) < chunk.ranks:
                return None
            free.append((chunk.host, slots))
    return _on_fewest_hosts(free, program.ranks) if program.ranks else free


def _on_fewest_hosts(free: Sequence[_HostsSlots], wanted: int) -> Optional[List[_HostsSlots]]:
    """Take the roomiest hosts until one holds the rest. Of those take the fullest, which keeps room for large steps."""
    by_host: Dict[str, List[int]] = {}
    for host, slots in free:
        by_host.setdefault(host, []).extend(slots)
    chosen: Dict[str, List[int]] = {}
    for roomiest in sorted(by_host, key=lambda host: -len(by_host[host])):
        if len(by_host[roomiest]) >= wanted:
            holding = (host for host in by_host if host not in chosen and len(by_host[host]) >= wanted)
            last = min(holding, key=lambda host: len(by_host[host]))
            chosen[last] = by_host[last][:wanted]
            return [(host, chosen[host]) for host in by_host if host in chosen]
        chosen[roomiest] = by_host[roomiest]
        wanted -= len(by_host[roomiest])
    return None


def slots_of_idle_job(programs: Sequence[Program], chunks: Sequence[Chunk]) -> List[Block]:
    """Give the slots that a step would have if no other ran. Raises `StepError` if it can never have any."""
    parts = chunks_by_part(chunks)
    for program in programs:
        if program.part and program.part.upper() not in parts:
            raise StepError(f"the job has no part '{excerpt(program.part)}'. {_known(parts)}")
        slots = count_ranks(parts[program.part.upper()] if program.part else chunks)
        if slots < max(1, program.ranks):
            owner = f"the part {program.part}" if program.part else "the job"
            wanted = plural(max(1, program.ranks), "rank")
            raise StepError(f"{owner} has {plural(slots, 'slot')}, which is too few for {wanted}.")
    blocks = choose_slots(programs, chunks, {})
    if blocks is None:
        raise StepError("these programs together need more slots than the job, or one of its parts, has.")
    return blocks


def _known(parts: Mapping[str, List[Chunk]]) -> str:
    if not parts:
        return "Name its chunks with part= in the select."
    return f"Its parts are {', '.join(chunks[0].part for chunks in parts.values())}."


def slots_by_host(blocks: Sequence[Block]) -> SlotsByHost:
    slots: SlotsByHost = {}
    for block in blocks:
        slots.setdefault(block.host, set()).update(block.slots)
    return slots
