"""Whether PBS could place chunks, by trying every way. It shares no code with `placement`."""

import itertools


def can_place(vnodes, chunks, place):
    """`vnodes` maps a name to its host, ncpus and mem. A chunk is (allowed vnodes, ncpus, mem)."""
    hosts = sorted({vnode["host"] for vnode in vnodes.values()})
    for chosen in itertools.product(hosts, repeat=len(chunks)):
        if (place == "pack" and len(set(chosen)) > 1) or (place == "scatter" and len(set(chosen)) < len(chosen)):
            continue
        on_host = {host: [chunk for chunk, at in zip(chunks, chosen) if at == host] for host in set(chosen)}
        if all(_host_holds(vnodes, host, these, place) for host, these in on_host.items()):
            return True
    return False


def _host_holds(vnodes, host, chunks, place):
    """A chunk may take each resource from any of its vnodes on the host, so Hall's condition decides."""
    for size in range(1, len(chunks) + 1):
        for some in itertools.combinations(chunks, size):
            usable = [
                vnodes[name] for name in set().union(*(chunk[0] for chunk in some)) if vnodes[name]["host"] == host
            ]
            if place == "vscatter" and len(usable) < size:
                return False
            for column, resource in enumerate(("ncpus", "mem"), 1):
                if sum(chunk[column] for chunk in some) > sum(vnode[resource] for vnode in usable):
                    return False
    return True
