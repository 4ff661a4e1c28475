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


def fills_in_order(hosts, chunks, place):
    """Whether first fit places them all. `hosts` maps a name to (ncpus, mem). A chunk is as in `can_place`."""
    if place == "pack":
        return any(fills_in_order({name: has}, chunks, "free") for name, has in hosts.items())
    left = dict(hosts)
    for allowed, ncpus, mem in chunks:
        name = next((name for name, has in left.items() if name in allowed and has[0] >= ncpus and has[1] >= mem), None)
        if name is None:
            return False
        left[name] = (left[name][0] - ncpus, left[name][1] - mem) if place == "free" else (-1, -1)
    return True


def can_deal(hosts, specs, place):
    """Whether some layout fits in some order. `hosts` is a list of (ncpus, mem).

    A specification is (its number of units, a function). From a host's number and a number of units, that gives the
    (ncpus, mem, chunks) that they take there, or None if the host may not have so many.
    """
    rests = {tuple(units for units, _ in specs)}
    for number, (ncpus, mem) in enumerate(hosts):
        fillings = []
        for given in itertools.product(*(range(units + 1) for units, _ in specs)):
            taken = [takes(number, units) for (_, takes), units in zip(specs, given) if units]
            if None not in taken:
                cores, memory, chunks = map(sum, zip((0, 0, 0), *taken))
                if cores <= ncpus and memory <= mem and (chunks <= 1 or place != "scatter"):
                    fillings.append(given)
        if place == "pack":
            if rests & set(fillings):
                return True
            continue
        after = (tuple(units - each for units, each in zip(rest, given)) for rest in rests for given in fillings)
        rests = {rest for rest in after if min(rest) >= 0}
    return (0,) * len(specs) in rests
