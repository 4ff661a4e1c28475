"""Whether demands can be met from supplies, as a maximum flow."""

from typing import Callable, Dict, Hashable, List, Optional, Sequence

_Graph = Dict[Hashable, Dict[Hashable, int]]
_SOURCE = "source"
_SINK = "sink"


def rivals(
    demands: Sequence[int],
    supplies: Sequence[int],
    reach: Sequence[Dict[int, int]],
    spend: Callable[[int], None],
) -> List[int]:
    """Demands that cannot all be met, or nothing if all can. Demand `d` may take `reach[d][s]` of supply `s`."""
    room: _Graph = {_SOURCE: dict(enumerate(demands)), _SINK: {}}
    room.update({("supply", number): {_SINK: supply} for number, supply in enumerate(supplies)})
    room.update({d: {("supply", s): most for s, most in edges.items()} for d, edges in enumerate(reach)})
    while True:
        came_from = _search(room)
        spend(len(came_from))
        if _SINK not in came_from:
            # What the source still reaches is one side of a minimum cut.
            return [number for number in range(len(demands)) if number in came_from]
        _push(room, came_from)


def _search(room: _Graph) -> Dict[Hashable, Optional[Hashable]]:
    came_from: Dict[Hashable, Optional[Hashable]] = {_SOURCE: None}
    queue: List[Hashable] = [_SOURCE]
    for node in queue:
        for neighbour, left in room[node].items():
            if left and neighbour not in came_from:
                came_from[neighbour] = node
                queue.append(neighbour)
        if _SINK in came_from:
            break
    return came_from


def _push(room: _Graph, came_from: Dict[Hashable, Optional[Hashable]]) -> None:
    edges = []
    node: Hashable = _SINK
    while node != _SOURCE:
        edges.append((came_from[node], node))
        node = came_from[node]
    amount = min(room[start][end] for start, end in edges)
    for start, end in edges:
        room[start][end] -= amount
        room[end][start] = room[end].get(start, 0) + amount
