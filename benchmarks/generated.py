"""Generated requests, each with a test of its filter that shares no code with nodefilter."""

import collections
import re

# Model: (hosts, cores, gigabytes)
_MODELS = {"san": (6, 16, 32), "ivy": (5, 20, 64), "has": (4, 24, 128), "bro": (3, 28, 128)}
Chunk = collections.namedtuple("Chunk", "text count allows same")
# `plain_options` are the `options` for qsub without their filters.
Request = collections.namedtuple("Request", "options chunks plain_options")


def small_cluster(times=1):
    """The first host of each model is a bigmem one, and each rom host has two vnodes."""
    vnodes = {}
    for model, (hosts, cores, gigabytes) in _MODELS.items():
        for number in range(hosts * times):
            own = {"model": model, "ncpus": cores, "mem": f"{gigabytes * (1 if number else 4)}gb", "bigmem": not number}
            vnodes[f"{model}{number:02}"] = {**own, "host": f"{model}{number:02}", "switch": f"sw{number % 3}"}
    for host in (f"rom{number:02}" for number in range(2 * times)):
        own = {"model": "rom", "ncpus": 16, "mem": "64gb", "bigmem": False, "host": host, "switch": "sw0"}
        vnodes.update({f"{host}[{socket}]": own for socket in (0, 1)})
    return vnodes


def _filter(generator):
    (a, b), size, cores = (
        generator.sample([*_MODELS, "rom"], 2),
        generator.choice([40, 100, 200]),
        generator.randint(16, 28),
    )
    return generator.choice(
        [
            ("", lambda node: True),
            (f"model=={a} or model=={b}", lambda node: node["model"] in (a, b)),
            (f"model=={a} else model=={b}", lambda node: node["model"] in (a, b)),
            (f"model!={a} and not bigmem", lambda node: node["model"] != a and not node["bigmem"]),
            (f"mem>={size}gb", lambda node: int(node["mem"][:-2]) >= size),
            (f"ncpus<={cores} and switch!=sw1", lambda node: node["ncpus"] <= cores and node["switch"] != "sw1"),
            (f"host!={a}[00-02]", lambda node: node["host"] not in (f"{a}00", f"{a}01", f"{a}02")),
            ("model==pbs.same", lambda node: True),
            (f"model==pbs.same and ncpus>={cores}", lambda node: node["ncpus"] >= cores),
        ]
    )


def request(generator, most):
    """`most` bounds each count."""
    chunks = []
    for _ in range(generator.choice([1, 1, 2, 3])):
        (text, allows), count = _filter(generator), generator.randint(1, most)
        fields = [f"ncpus={generator.choice([1, 4, 8, 12, 16, 20, 24, 32])}"]
        fields += [f"mem={generator.choice([8, 30, 60, 100])}gb"] * (generator.random() < 0.4)
        fields += [f'node_filter="{text}"'] * bool(text)
        chunks.append(Chunk(":".join([str(count), *fields]), count, allows, "pbs.same" in text))
    place = generator.choice(["free", "free", "scatter", "scatter", "vscatter", "pack", "scatter:excl", "free:excl"])
    return _with_place(chunks, place)


def express_request(generator, most):
    """Whole hosts for an express queue. Half of these jobs have alternatives, and a third have a last, plain chunk."""
    first, second = generator.sample(list(_MODELS), 2)
    ranked = (f"model=={first} else model=={second}", lambda node: node["model"] in (first, second))
    text, allows = ranked if generator.random() < 1 / 2 else _filter(generator)
    count = generator.randint(1, most)
    fields = [str(count), "ncpus=16", *[f'node_filter="{text}"'] * bool(text)]
    chunks = [Chunk(":".join(fields), count, allows, "pbs.same" in text)]
    if generator.random() < 1 / 3:
        chunks.append(Chunk("1:ncpus=1", 1, lambda node: True, False))
    return _with_place(chunks, "scatter")


def _with_place(chunks, place):
    options = f"-l 'select={'+'.join(chunk.text for chunk in chunks)}' -l place={place}"
    return Request(options, chunks, re.sub(':node_filter="[^"]*"', "", options))


def misplaced(chunks, exec_vnode, vnodes):
    groups = [[piece.partition(":")[0] for piece in group.split("+")] for group in exec_vnode[1:-1].split(")+(")]
    owners = [chunk for chunk in chunks for _ in range(chunk.count)]
    used = [(chunk, vnodes[name]) for chunk, group in zip(owners, groups) for name in group]
    models = {node["model"] for chunk, node in used if chunk.same}
    return len(groups) != len(owners) or len(models) > 1 or not all(chunk.allows(node) for chunk, node in used)
