"""The select that PBS gives a job which has none: `-l ncpus=4,mem=8gb` or `-l nodes=2:ppn=8`."""

import re
from typing import Dict, List, Mapping, Tuple

from nodefilter.conditions import NAMING_RESOURCES, Resource
from nodefilter.errors import Error, excerpt
from nodefilter.values import ResourceType, read
from placement.capacity.cluster import LAYOUT_RESOURCES
from placement.request.select import MAX_CHUNKS, Chunk, Field, format_select
from placement.vnodes.inventory import Inventory

_NUMBER = re.compile(r"[0-9]{1,9}")
_PROPERTY = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")
_PLACES = {"excl": "scatter:excl", "shared": "scatter:shared"}


def chunk_resources(resources: Mapping[str, str], inventory: Inventory) -> Dict[str, str]:
    """Pick out the job-wide resources that belong in a chunk, such as ncpus and mem but not walltime."""
    known = inventory.table.definitions
    return {
        name: value
        for name, value in resources.items()
        if value and (name in LAYOUT_RESOURCES or (name in known and not known[name].restricted))
    }


def single_chunk(resources: Mapping[str, str], inventory: Inventory) -> Chunk:
    """Build the one chunk that PBS makes for a job without a select, as from `-l ncpus=4,mem=8gb`."""
    return _chunk(1, chunk_resources(resources, inventory))


def _chunk(count: int, values: Mapping[str, str]) -> Chunk:
    return Chunk(str(count), tuple(Field(f"{name}={_as_value(value)}") for name, value in values.items()))


def _as_value(text: str) -> str:
    """Put a value in quotes if it could otherwise be read as another resource or chunk."""
    if '"' in text and "'" in text:
        raise Error(f"the value {excerpt(text)} has both kinds of quote, so it cannot go in a select.")
    quote = "'" if '"' in text else '"'
    return text if set(text).isdisjoint("\"'+:=()") else f"{quote}{text}{quote}"


def convert_nodes(resources: Mapping[str, str], inventory: Inventory) -> Tuple[str, str]:
    """Convert a request such as `nodes=2:ppn=8` to a select and a place.

    PBS does that itself only after the queuejob hooks, which is too late for the select to carry a tag.
    """
    text, *suffixes = resources["nodes"].split("#")
    common = [suffix for suffix in suffixes if suffix.lower() not in _PLACES]
    if text.count("+") >= MAX_CHUNKS or len(resources["nodes"]) > 8192 or len(common) > 8:
        raise Error("nodes= is too long to be turned into a select. Write it as select=.")
    specs = [_read_spec(":".join([spec, *common]), inventory) for spec in text.split("+")]
    job_wide = chunk_resources(resources, inventory)
    threads = _threads(job_wide.pop("ncpus", ""), specs)
    shared = {name: _share(name, value, sum(spec[0] for spec in specs), inventory) for name, value in job_wide.items()}
    chunks = []
    for count, ranks, cores, properties in specs:
        layout = {"ncpus": str(ranks * (cores or 1) * threads), **({"mpiprocs": str(ranks)} if ranks > 1 else {})}
        chunks.append(_chunk(count, {**layout, **shared, **properties}))
    place = next((place for word, place in _PLACES.items() if word in suffixes), "scatter")
    return format_select(chunks), place


# Nodes, ranks on each, cores for each rank (0 if not given), and properties as resources.
_Spec = Tuple[int, int, int, Dict[str, str]]


def _read_spec(text: str, inventory: Inventory) -> _Spec:
    words = text.split(":")
    numbers = {"nodes": int(words.pop(0)) if _NUMBER.fullmatch(words[0]) else 1, "ppn": 1}
    properties = {}
    for word in words:
        key, _, value = word.lower().partition("=")
        if key in ("ppn", "cpp", "ncpus") and _NUMBER.fullmatch(value):
            numbers["ppn" if key == "ppn" else "cpp"] = int(value)
        elif _PROPERTY.fullmatch(word):
            is_host = any(
                inventory.schema.exists(Resource(name, ResourceType.STRING), key) for name in NAMING_RESOURCES
            )
            properties.update({"host": word} if is_host else {word: "True"})
        else:
            raise Error(f"'{excerpt(word)}' cannot be in nodes=. Write it like nodes=2:ppn=8, or use select=.")
    if 0 in numbers.values():
        raise Error("the numbers in nodes= must be 1 or more.")
    return numbers["nodes"], numbers["ppn"], numbers.get("cpp", 0), properties


def _threads(ncpus: str, specs: List[_Spec]) -> int:
    """Return the threads of each rank when a job-wide ncpus is spread over the ranks."""
    cores = sum(count * ranks * (each or 1) for count, ranks, each, _ in specs)
    total = int(ncpus) if _NUMBER.fullmatch(ncpus) else 0
    if ncpus and (not total or total % cores or (total != cores and any(spec[2] for spec in specs))):
        raise Error(f"ncpus={excerpt(ncpus)} does not agree with the {cores} cores in nodes=. Leave ncpus out.")
    return total // cores or 1


def _share(name: str, text: str, nodes: int, inventory: Inventory) -> str:
    """Return one node's part of a job-wide resource. Only a consumable resource is divided."""
    definition = inventory.table.definitions.get(name)
    total = read(definition.type, text) if definition and definition.consumable else None
    if definition is None or not isinstance(total, (int, float)):
        return text
    if definition.type is ResourceType.SIZE:
        return f"{int(-(-total // 1024)) // nodes}kb"
    return str(total / nodes if definition.type is ResourceType.FLOAT else -(-total // nodes))
