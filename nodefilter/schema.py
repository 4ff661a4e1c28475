"""What the names in a filter stand for."""

import re
from typing import Callable, Dict, Mapping, Optional, Tuple

import attr

from .conditions import Condition, Resource
from .errors import FilterError, did_you_mean, excerpt
from .names import Names
from .syntax import Word
from .values import ResourceType

PER_CORE = ("mem_per_core", "gigs_per_core")
_HOST_PREFIX = "host_"
_PATH_NOISE = re.compile(r"[\s'\"\]]")


@attr.frozen
class Schema:
    """What a filter's words are checked against: the site's resources, their values, and its aliases.

    `types` has the vnode-level resources by their names in lower case. `exists` says whether any vnode has a value.
    `names` gives the `Names` for "host" and for "vnode". `aliases` has the filter that each alias stands for. `typed`
    remembers the conditions of some recent comparisons, by their texts.
    """

    types: Mapping[str, ResourceType]
    exists: Callable[[Resource, str], bool]
    names: Callable[[str], Names]
    aliases: Mapping[str, str] = attr.Factory(dict)
    typed: Dict[Tuple[str, ...], Condition] = attr.field(factory=dict, eq=False, repr=False)

    def find(self, name: str) -> Optional[Resource]:
        """Return the resource of that name, or None. `host_` before a numeric resource means its sum over the host."""
        if name in self.types:
            return Resource(name, self.types[name])
        summed = name[len(_HOST_PREFIX) :]
        if name.startswith(_HOST_PREFIX) and summed in self.types and self.types[summed].numeric:
            return Resource(summed, self.types[summed], whole_host=True)
        return None

    def knows(self, name: str) -> bool:
        """Say whether a filter may compare the name: it is a resource, or a ratio such as `mem_per_core`."""
        return name in PER_CORE or self.find(name) is not None

    def refuse_a_bare_value(self, word: Word) -> None:
        """Raise `FilterError` if a word that stands alone is no resource, but a value of one, as in Slurm's `-C`."""
        if self.knows(resource_name(word)):
            return
        for name, resource_type in self.types.items():
            is_text = resource_type in (ResourceType.STRING, ResourceType.ARRAY)
            if is_text and self.exists(Resource(name, resource_type), word.text):
                value = excerpt(str(word))
                raise FilterError(f"'{value}' is a value of {name}, not a resource. Write {name}=={value}", word.span)

    def unknown(self, name: str, word: Word) -> FilterError:
        """Build the error for a name that is no resource, with advice on what may have been meant."""
        if name in self.aliases:
            return FilterError(f"'{name}' is a site alias, so it stands alone. Write {name} or not {name}.", word.span)
        choices = [*self.types, *self.aliases, PER_CORE[0], "host_mem", "host_ncpus"]
        return FilterError(f"unknown resource '{excerpt(name)}'. {did_you_mean(name, choices)}", word.span)


def resource_name(word: Word) -> str:
    """Return the resource that a word names, in lower case.

    `mem`, `resources_available.mem` and `node['resources_available']['mem']` all name mem.
    """
    if word.text.isalnum():
        return word.text.lower()
    path = _PATH_NOISE.sub("", word.text.lower()).replace("[", ".").split(".")
    if path[0] in ("node", "vnode") and len(path) > 1:
        del path[0]
    if path[0] == "resources_assigned":
        problem = "a filter sees resources_available only. Ask in the chunk for what must be free."
        raise FilterError(problem, word.span)
    if path[0] == "resources_available" and len(path) > 1:
        del path[0]
    return ".".join(path)
