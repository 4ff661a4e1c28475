"""Invented clusters of any size."""

from pbs_hooks.server.clusters import cluster_of
from pbs_hooks.server.qmgr import ServerSettings

# Model: (cores, gigabytes)
MODELS = {"san": (16, 32), "ivy": (20, 64), "has": (24, 128), "bro": (28, 128), "sky": (40, 192)}
TYPES = {"model": "string", "switch": "string", "bigmem": "boolean"}


def vnodes(size):
    """No two have the same mem. One in fifty has four times as much, and a switch has 64."""
    found = {}
    for number in range(size):
        model = list(MODELS)[number * len(MODELS) // size]
        (cores, gigabytes), big = MODELS[model], number % 50 == 0
        kilobytes = gigabytes * (4 if big else 1) * 2**20 - 2**19 - number
        found[f"{model}{number:06}"] = {
            "model": model,
            "ncpus": cores,
            "mem": f"{kilobytes}kb",
            "bigmem": big,
            "switch": f"sw{number // 64}",
        }
    return found


def attributes(resources):
    return {f"resources_available.{key}": str(value) for key, value in resources.items()}


def nodes(size):
    return {name: {"state": "free", **attributes(own)} for name, own in vnodes(size).items()}


def cluster(size):
    return cluster_of(nodes(size), ServerSettings({name: {"type": kind, "flag": "h"} for name, kind in TYPES.items()}))
