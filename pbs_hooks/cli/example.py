"""An invented cluster, for trying filters without PBS."""

from typing import Dict, Iterator, Tuple

from pbs_hooks.server.pbsnodes import AVAILABLE, Nodes
from pbs_hooks.server.qmgr import ServerSettings

# Model: (hosts, cores, gigabytes, GHz, OS version, features)
_MODELS = {
    "san": (310, 16, 32, "2.6", "7.9", "avx"),
    "ivy": (310, 20, 64, "2.8", "8.6", "avx"),
    "has": (210, 24, 128, "2.5", "8.10", "avx,avx2"),
    "bro": (120, 28, 128, "2.4", "9.4", "avx,avx2"),
}
_BIGMEM = {1: 512, 2: 512, 3: 256, 4: 256}
_GPU_MODELS = ("a100-80g", "a100-40g", "v100", "v100")
_HOSTS_PER_SWITCH = 64
_TYPES = {
    "model": "string",
    "switch": "string",
    "os_version": "string",
    "gpu_model": "string",
    "ghz": "float",
    "bigmem": "boolean",
    "features": "string_array",
    "ngpus": "long",
}


def _vnodes() -> Iterator[Tuple[str, Dict[str, object]]]:
    for model, (hosts, cores, gigabytes, ghz, os_version, features) in _MODELS.items():
        for number in range(1, hosts + 1):
            big = _BIGMEM.get(number) if model in ("has", "bro") else None
            # Equal nodes never report quite equal memory.
            kilobytes = (big or gigabytes) * 2**20 + 4 * (number % 5)
            common = {"model": model, "ncpus": cores, "mem": f"{kilobytes}kb", "ghz": ghz, "features": features}
            yield f"{model}{number:03}", {**common, "os_version": os_version, **({"bigmem": True} if big else {})}
    for number, gpu in enumerate(_GPU_MODELS, 1):
        for socket in (0, 1):
            common = {"model": "rom", "ncpus": 32, "mem": "256gb", "ghz": "2.25", "features": "avx,avx2"}
            yield f"gpu{number:02}[{socket}]", {**common, "os_version": "9.4", "ngpus": 2, "gpu_model": gpu}


def example_nodes() -> Nodes:
    """Return the vnodes of the invented cluster, with their attributes as pbsnodes would list them."""
    nodes = {}
    for position, (name, resources) in enumerate(_vnodes()):
        place = {"host": name.partition("[")[0], "vnode": name, "switch": f"sw{position // _HOSTS_PER_SWITCH + 1:02}"}
        values = {"arch": "linux", **place, **resources}
        nodes[name] = {"state": "free", **{AVAILABLE + key: str(value) for key, value in values.items()}}
    return nodes


def example_settings() -> ServerSettings:
    """Return the server settings of the invented cluster, which only define its resources."""
    return ServerSettings(
        {name: {"type": kind, "flag": "hn" if name == "ngpus" else "h"} for name, kind in _TYPES.items()}
    )
