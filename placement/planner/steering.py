"""Getting the scheduler to find a placement that it would miss, as it fills chunks in order and never goes back."""

from typing import Iterator, List, Sequence

from placement.capacity.first_fit import ByHost
from placement.request.chunk_filter import UNLIKE
from placement.request.select import MAX_CHUNKS
from placement.vnodes.bitset import VnodeSet, count, first_vnodes, mask_of, positions_of, union
from placement.vnodes.inventory import Inventory

from .pieces import AsWritten, Layout, Layouts, Maker
from .placed import HOST

# A job stores each host that it keeps off, and each set of them takes a tag.
_MOST_KEPT_OFF = 16
_MOST_NAMED = MAX_CHUNKS // 2

# For each specification, and for each of its demands, the units that each host gets.
Dealt = Sequence[Sequence[ByHost]]


def steered(makers: Sequence[Maker], dealt: Dealt, inventory: Inventory) -> Iterator[Layouts]:
    """Give layouts for a placement that is known, each of which leaves the scheduler less choice than the last.

    The first is bound to no host. In the next, chunks keep off the hosts that later ones need. Then the chunks that we
    lay out name their hosts, and at last all chunks do.
    """
    loose = tuple(maker.on_hosts(own) for maker, own in zip(makers, dealt))
    yield loose
    kept_off = _in_the_way(makers, dealt, inventory)
    if 0 < sum(map(count, kept_off)) <= _MOST_KEPT_OFF:
        yield tuple(_keeping_off(layout, hosts, inventory) for layout, hosts in zip(loose, kept_off))
    ours = [number for number, maker in enumerate(makers) if not isinstance(maker, AsWritten)]
    for named in (ours, range(len(makers))):
        if sum(len(by_host) for number in named for by_host in dealt[number]) <= _MOST_NAMED:
            yield tuple(
                _naming(makers[number], dealt[number], inventory) or layout if number in named else layout
                for number, layout in enumerate(loose)
            )


def names_a_host(layouts: Sequence[Layout]) -> bool:
    """Tell whether a chunk is bound to one host."""
    return any(name == HOST.name for layout in layouts for piece in layout for name, _ in piece.bound)


def _in_the_way(makers: Sequence[Maker], dealt: Dealt, inventory: Inventory) -> List[VnodeSet]:
    """For each specification, the hosts of later ones that it would come to before it has all its own."""
    used = [mask_of((host for by_host in own for host in by_host), inventory.size) for own in dealt]
    found = []
    for number, (maker, own) in enumerate(zip(makers, used)):
        passed = inventory.hosts.of(maker.need.eligible) & first_vnodes(own.bit_length()) & ~own
        found.append(passed & union(used[number + 1 :]))
    return found


def _keeping_off(layout: Layout, hosts: VnodeSet, inventory: Inventory) -> Layout:
    names = inventory.values(HOST)
    bound = tuple((UNLIKE + HOST.name, str(names[host])) for host in positions_of(hosts))
    return tuple(piece.narrowed(bound, ~inventory.hosts.vnodes(hosts)) for piece in layout)


def _naming(maker: Maker, dealt: Sequence[ByHost], inventory: Inventory) -> Layout:
    names = inventory.values(HOST)
    return tuple(
        piece.narrowed(((HOST.name, str(names[host])),), inventory.hosts.vnodes(VnodeSet(1 << host)))
        for demand, by_host in enumerate(dealt)
        for host, units in sorted(by_host.items())
        for piece in maker.on_one_host(demand, host, units)
    )
