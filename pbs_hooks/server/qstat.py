"""`qstat -f` and `pbs_rstat -f`."""

from typing import Dict

from .qmgr import Objects

_HEADINGS = ("Job Id: ", "Resv ID: ")


def read_status(text: str) -> Objects:
    """A long value goes on in lines that start with a tab."""
    objects: Objects = {}
    attributes: Dict[str, str] = {}
    for line in text.replace("\n\t", "").splitlines():
        key, equals, value = line.partition(" = ")
        if line.startswith(_HEADINGS):
            attributes = objects[line.partition(": ")[2].strip()] = {}
        elif equals:
            attributes[key.strip()] = value
    return objects
