"""The server's checks of each resource that a user asks for: its name, its flags and its value."""

from difflib import SequenceMatcher
from typing import Dict, Iterable, List, Mapping, Optional, Sequence, Tuple

import attr

from nodefilter.errors import Error, closest, excerpt, our_name_for
from pbs_hooks.names import RESOURCES
from pbs_hooks.qsub.values import check_resource, is_of_type
from pbs_hooks.server.qmgr import Objects
from placement.request.layout import LAYOUT_KEYS
from placement.request.place import SHARING, WORDS
from placement.request.select import Chunk

# PBS's own, by type and flags. Flag h lets one into a select, and r keeps users from setting it.
_BUILT_IN = {
    ("duration", ""): "cput pcput walltime min_walltime max_walltime",
    ("duration", "r"): "soft_walltime",
    ("size", ""): "file pmem pvmem",
    ("size", "h"): "mem vmem hbmem accelerator_memory",
    ("count", ""): "pcap_node pcap_accelerator",
    ("count", "h"): "ncpus mpiprocs ompthreads",
    ("long", ""): "nice hpm ssinodes",
    ("long", "h"): "naccelerators",
    ("long", "r"): "nodect cpupercent start_time",
    ("long", "hr"): "nchunk",
    ("float", "r"): "energy",
    ("boolean", "h"): "accelerator",
    ("string", ""): "select place nodes software site pstate pgov",
    ("string", "h"): "arch host vnode accelerator_model",
    ("string", "r"): "nodemask exec_vnode pe_mask partition",
    ("string_array", ""): "resc preempt_targets",
    ("string_array", "h"): "vntype aoe eoe accelerator_group",
}
_BUILT_IN_NAMES = frozenset(" ".join(_BUILT_IN.values()).split())
_ALIKE = 0.8


@attr.frozen
class Definitions:
    """The resources of a server.

    `known` has each resource's type and flags. If it `is_complete`, the server has no others.
    """

    known: Mapping[str, Tuple[str, str]]
    is_complete: bool

    @classmethod
    def of(cls, sites_own: Objects, is_complete: bool) -> "Definitions":
        """Join the site's own resources to PBS's and ours."""
        known: Dict[str, Tuple[str, str]] = dict(RESOURCES)
        known.update({name: definition for definition, names in _BUILT_IN.items() for name in names.split()})
        known.update({name.lower(): (each["type"], each.get("flag", "")) for name, each in sites_own.items()})
        return cls(known, is_complete)

    def has(self, name: str) -> bool:
        """Tell whether the server has a resource.

        Without the server's list, a name that is not close to a known one is taken to be the site's.
        """
        return name in self.known or not (self.is_complete or self._meant(name) or name in LAYOUT_KEYS)

    def unknown(self, name: str) -> Error:
        """Give the error for a job-wide name that is no resource."""
        meant = self._meant(name)
        advice = f" Did you mean '{meant}'?" if meant else ""
        if name in LAYOUT_KEYS:
            advice = f" It goes in a chunk, as in select={name}=..."
        elif meant in LAYOUT_KEYS:
            advice += f" It goes in a chunk, as in select={meant}=..."
        return Error(f"PBS would refuse '{excerpt(name)}', which is no resource.{advice}")

    def _meant(self, name: str) -> Optional[str]:
        if our_name_for(name):
            return our_name_for(name)
        meant = closest(name, (each for each, (_, flags) in self.known.items() if not _is_read_only(flags)))
        return meant if meant and SequenceMatcher(None, name, meant).ratio() >= _ALIKE else None

    def is_dropped(self, name: str, text: str) -> bool:
        """Tell whether PBS would drop a job-wide value.

        A server with any queuejob hook says nothing about a bad number for one of the site's own resources.
        """
        resource_type, flags = self.known.get(name, ("string", ""))
        if name in _BUILT_IN_NAMES or _is_read_only(flags) or resource_type not in ("long", "float", "size"):
            return False
        return bool(text) and not is_of_type(resource_type, text)

    def as_checked(self, given: Sequence[Tuple[str, str]]) -> List[Tuple[str, str]]:
        """Give those of the values that anyone checks.

        qsub checks each value of PBS's own numbers. The server sees only the last value of any resource.
        """
        last = dict(given)
        by_qsub = _BUILT_IN_NAMES - {"place", "nodect", "soft_walltime"}
        return [(name, text) for name, text in given if name in by_qsub or last[name] == text]

    def check_job_wide(self, resources: Iterable[Tuple[str, str]]) -> None:
        """Raise `Error` for a job-wide resource that PBS would refuse."""
        for name, text in resources:
            # An empty value unsets, except that of a count.
            if name in self.known and (text or self.known[name][0] == "count"):
                self._check(name, text)
            if name == "place":
                self._check_place(text)

    def check_chunks(self, chunks: Iterable[Chunk]) -> None:
        """Raise `Error` for a resource of a chunk that PBS would refuse."""
        for field in dict.fromkeys(field for chunk in chunks for field in chunk.fields if field.key in self.known):
            self._check(field.key, field.value)
            if "h" not in self.known[field.key][1]:
                raise Error(
                    f"PBS would refuse {field.key}= in a select. Give it job-wide, as -l {excerpt(field.text)}."
                )
            if not field.value:
                raise Error(f"{field.key}= has no value, so PBS would refuse the job or it would never start.")

    def _check(self, name: str, text: str) -> None:
        resource_type, flags = self.known[name]
        if _is_read_only(flags):
            raise Error(f"PBS would refuse {name}=, which users may not set. Remove it.")
        check_resource(name, resource_type, text)

    def _check_place(self, text: str) -> None:
        words = [word.strip() for word in text.lower().split(":")]
        groups = [word[len("group=") :] for word in words if word.startswith("group=")]
        others = [word for word in words if not word.startswith("group=")]
        refusal = f"PBS would refuse place={excerpt(text)}"
        sharing = [word for word in others if word in SHARING]
        if not set(others) <= set(WORDS) - {"group"} or len(sharing) > 1 or len(others) - len(sharing) > 1:
            raise Error(
                f"{refusal}. Write at most one of free, pack, scatter and vscatter, and one of excl and its kin."
            )
        for name in groups:
            if not self.has(name) or not self.known.get(name, ("string",))[0].startswith("string"):
                raise Error(f"{refusal}, as '{excerpt(name)}' is no string resource.")


def _is_read_only(flags: str) -> bool:
    return "r" in flags or "i" in flags
