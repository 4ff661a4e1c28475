"""The file in which the server keeps the definitions of the site's own resources."""

from pathlib import Path

from .qmgr import Objects

_FILE = "server_priv/resourcedef"


def read_resourcedef(home: Path) -> Objects:
    """Read the type and flags of each of the site's resources from the file under PBS_HOME.

    Each line is like `model type=string flag=h`. Unlike a request to the server, this adds no line to its log.
    """
    resources = {}
    for line in (home / _FILE).read_text(errors="replace").splitlines():
        words = line.replace("=", " ").split()
        if words and not words[0].startswith("#"):
            resources[words[0]] = {"type": "long", **dict(zip(words[1::2], words[2::2]))}
    return resources
