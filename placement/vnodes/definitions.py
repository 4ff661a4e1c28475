"""Definitions of vnode-level resources: PBS's own, and guesses for those that nobody declared."""

import re
from typing import Collection, Dict

import attr

from nodefilter.values import ResourceType


@attr.frozen
class Definition:
    """The type and flags of a vnode-level resource.

    `restricted` is PBS's flag r or i: users may not ask for the resource. We keep names in lower case, so `spelling`
    has the site's own name where that differs.
    """

    type: ResourceType
    consumable: bool = False
    restricted: bool = False
    spelling: str = ""


BUILT_IN: Dict[str, Definition] = {
    **dict.fromkeys(("mem", "vmem", "hbmem", "accelerator_memory"), Definition(ResourceType.SIZE, consumable=True)),
    **dict.fromkeys(("ncpus", "naccelerators"), Definition(ResourceType.LONG, consumable=True)),
    **dict.fromkeys(("arch", "host", "vnode", "accelerator_model"), Definition(ResourceType.STRING)),
    **dict.fromkeys(("vntype", "aoe", "eoe", "accelerator_group"), Definition(ResourceType.ARRAY)),
    "accelerator": Definition(ResourceType.BOOLEAN),
}

# PBS prints no leading or trailing zeros and always ends a size in b or w, so 007, 8.10 and 56g are strings.
_WHOLE = r"-?(?:0|[1-9][0-9]{0,18})"
_SHAPES = (
    (ResourceType.BOOLEAN, re.compile(r"true|false", re.IGNORECASE)),
    (ResourceType.LONG, re.compile(_WHOLE)),
    (ResourceType.FLOAT, re.compile(_WHOLE + r"(?:\.(?:0|[0-9]{0,18}[1-9]))?")),
    (ResourceType.SIZE, re.compile(r"0|[0-9]{1,20}(?:\.[0-9]{1,9})?[kmgtp]?[bw]", re.IGNORECASE)),
)


def infer(name: str, texts: Collection[str]) -> Definition:
    """Guess the definition of a resource from the values that vnodes have. Only ngpus is taken to be consumable.

    >>> infer("ghz", ["2.4", "2.25"]).type.name
    'FLOAT'
    >>> infer("os_version", ["7.9", "8.10"]).type.name
    'STRING'
    """
    for resource_type, shape in _SHAPES:
        if texts and all(map(shape.fullmatch, texts)):
            return Definition(resource_type, consumable=name == "ngpus")
    return Definition(ResourceType.ARRAY if any("," in text for text in texts) else ResourceType.STRING)
