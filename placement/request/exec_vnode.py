"""Reading `exec_vnode` and `resv_nodes`. Execution hosts use this too, so it needs no library."""

from typing import Dict, List, NamedTuple


class Allotment(NamedTuple):
    """What one vnode gives to a chunk. `resources` maps names in lower case to text."""

    vnode: str
    resources: Dict[str, str]


def parse_exec_vnode(text: str) -> List[List[Allotment]]:
    """Read an exec_vnode as a list of allotments for each chunk. A chunk may span the vnodes of a host.

    >>> chunks = parse_exec_vnode("(a[0]:ncpus=1+a[1]:ncpus=1)+(b:ncpus=1)")
    >>> [[each.vnode for each in chunk] for chunk in chunks]
    [['a[0]', 'a[1]'], ['b']]
    """
    chunks: List[List[Allotment]] = []
    is_open = False
    for piece in map(str.strip, text.split("+")):
        if not is_open:
            chunks.append([])
        chunks[-1].append(_allotment(piece.strip("() ")))
        is_open = (is_open or piece.startswith("(")) and not piece.endswith(")")
    return chunks


def _allotment(text: str) -> Allotment:
    vnode, *fields = text.split(":")
    pairs = [field.lower().partition("=") for field in fields]
    return Allotment(vnode.strip(), {name: value for name, _, value in pairs})
