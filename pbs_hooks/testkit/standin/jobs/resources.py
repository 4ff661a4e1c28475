"""What PBS checks in a request's resources, and what it fills in."""

import re
from typing import Collection, Dict, Iterator, List, Mapping, Optional, Tuple

from ...errors import NotModelled
from .. import texts
from ..database import RESOURCES, Attributes, Database, Record, Refused, section

ILLEGAL = "Illegal attribute or resource value"
_NODES = re.compile(r"([0-9]+)(?::ppn=([0-9]+))?")
_NUMERIC = ("long", "float", "size", "time")


def _normal(database: Database, name: str, text: str, label: Optional[str]) -> str:
    """Return a resource's value as the server stores it, or refuse a value that is illegal.

    `label` comes before the resource's name in the message. Without a label, the message names no resource.
    """
    try:
        if text.startswith("-") and name not in database.resources and database.kind(name) == "long":
            raise ValueError(text)
        return texts.normal(database.kind(name), text) if text else ""
    except ValueError:
        raise Refused(f"{ILLEGAL} {label}{name}" if label else ILLEGAL) from None


def as_sent(database: Database, asked: Mapping[str, str], submitting: bool) -> Attributes:
    """Make the checks that come before any hook, and return the resources as the attributes that the command sends.

    A command knows only the built-in resources.
    """
    resources = {database.defined(name) or name: text for name, text in asked.items()}
    for name, text in resources.items():
        if database.defined(name) and name not in database.resources:
            _normal(database, name, text, RESOURCES)
    if not all(" " <= char <= "~" for char in resources.get("select", "")):
        raise NotModelled("a control character in a select")
    for key, text in (field for _, fields in texts.chunks(resources.get("select", "")) for field in fields):
        name = database.defined(key) or ""
        if name and name not in database.resources:
            _normal(database, name, text, "select.")
        # Only qsub checks the flags of a resource in a select. qalter does not.
        if name and submitting and set(database.flags(name)) & set("ri"):
            raise Refused(f'Resource invalid in "select" specification: {key}')
    return {RESOURCES + name: text for name, text in resources.items()}


def accepted(database: Database, attributes: Mapping[str, str], trusted: Collection[str]) -> Attributes:
    """Check a request's resources after the hooks, and return its attributes as they are stored.

    Those that are `trusted` need no permission.
    """
    stored = dict(attributes)
    for name, text in section(attributes, RESOURCES).items():
        if name == "min_walltime" and text:
            raise NotModelled("a job that shrinks to fit")
        if not database.defined(name):
            raise Refused(f"Unknown resource {RESOURCES}{name}")
        if set(database.flags(name)) & set("ri") and RESOURCES + name not in trusted:
            raise Refused(f"Cannot set attribute, read only or insufficient permission  {RESOURCES}{name}")
        # PBS reads an empty whole number as 0, so a hook cannot unset one.
        stored[RESOURCES + name] = _normal(database, name, text or "0" * (database.kind(name) == "long"), RESOURCES)
    if stored.get(RESOURCES + "select"):
        _check_select(database, stored[RESOURCES + "select"])
    return stored


def _check_select(database: Database, select: str) -> None:
    chunks = texts.chunks(select)
    for _, fields in chunks:
        names = [database.defined(key) for key, _ in fields]
        for name, (key, text) in zip(names, fields):
            if name is None:
                raise Refused(f"Unknown resource: {key}")
            if "h" not in database.flags(name):
                raise Refused(f'Resource invalid in "select" specification: {key}')
            if names.count(name) > 1:
                raise Refused(f"duplicated resource within a section of a select specification, resource is: {key}")
            # The server reads only the values that it sums, and booleans. Any other may be what it likes.
            if _is_summed(database, name) or database.kind(name) == "boolean":
                _normal(database, name, text, None)
    if not any(count for count, _ in chunks):
        raise Refused(ILLEGAL)


def check_soft_walltime(resources: Mapping[str, str]) -> None:
    """Refuse a soft walltime that is longer than the walltime."""
    soft = resources.get("soft_walltime")
    hard = resources.get("walltime")
    if soft and hard and texts.seconds(soft) > texts.seconds(hard):
        raise Refused(ILLEGAL)


def check_beside_select(database: Database, resources: Mapping[str, str]) -> None:
    """Refuse job-wide resources that belong in a chunk."""
    for name, text in resources.items():
        if text and (name == "nodes" or "h" in database.flags(name)):
            raise Refused(f'"-lresource=" cannot be used with "select" or "place", resource is: {name}')


def fill_defaults(database: Database, record: Record, queue: Attributes) -> None:
    """Fill in the default resources, the select of a job that has none, and the sums over its chunks."""
    record.change({RESOURCES + name: "" for name in record.defaults})
    own = record.resources
    resources = record.resources
    for limit in ("resources_default.", "resources_max."):
        for settings in (queue, database.server):
            resources = {**section(settings, limit), **resources}
    in_chunk = [(name, text) for name, text in sorted(resources.items()) if "h" in database.flags(name)]
    if "nodes" in own and "select" not in own:
        resources.update(select=_select_of_nodes(own["nodes"]), place="scatter")
    elif "select" not in resources:
        resources.update(select=texts.select_of([(1, in_chunk)]), place=resources.get("place", "pack"))
    filling = {**section(database.server, "default_chunk."), **section(queue, "default_chunk.")}
    chunks = [(count, _filled(database, fields, filling)) for count, fields in texts.chunks(resources["select"])]
    sums = {name: text for name, text in _sums(database, chunks) if name not in own}
    resources = {"place": "free", **resources, **sums}
    record.defaults = set(resources) - set(own)
    record.change({RESOURCES + name: text for name, text in resources.items()})
    record.change({"schedselect": texts.select_of(chunks)})


def fill_again(database: Database, job: Record, has_new_select: bool) -> None:
    """Fill in a job's defaults and sums again, after a change to its resources.

    As in PBS, the sum of a resource that only the old select named stays until the job changes queue.
    """
    before = job.resources
    summed = {name for name in before if has_new_select and "h" in database.flags(name)}
    stale = {name: before[name] for name in before if name in job.defaults and "n" in database.flags(name)}
    job.defaults |= summed
    fill_defaults(database, job, database.queues[job.attributes["queue"]])
    kept = {name: text for name, text in stale.items() if name not in job.resources}
    job.change({RESOURCES + name: text for name, text in kept.items()})
    job.defaults |= kept.keys()


def _select_of_nodes(nodes: str) -> str:
    found = _NODES.fullmatch(nodes)
    if not found:
        raise NotModelled(f"nodes={nodes}")
    count, ranks = found.groups("1")
    return f"{count}:ncpus={ranks}" + (f":mpiprocs={ranks}" if found.group(2) else "")


def _filled(database: Database, fields: texts.Fields, defaults: Mapping[str, str]) -> texts.Fields:
    own = {database.defined(key) or key: text for key, text in fields}
    return [*own.items(), *((name, text) for name, text in defaults.items() if name not in own)]


def _sums(database: Database, chunks: List[Tuple[int, texts.Fields]]) -> Iterator[Tuple[str, str]]:
    totals: Dict[str, float] = {"nodect": sum(count for count, _ in chunks)}
    for count, fields in chunks:
        for name, text in fields:
            if _is_summed(database, name):
                totals[name] = totals.get(name, 0) + count * texts.amount(database.kind(name), text)
    for name, total in totals.items():
        units = [texts.size_parts(dict(fields)[name])[1] for _, fields in chunks if _is_size(database, name, fields)]
        unit = min(units, key=texts.UNITS.index, default="")
        exact = f"{int(total) >> 10 * texts.UNITS.index(unit)}{unit}b"
        yield name, exact if unit else texts.written(database.kind(name), total)


def _is_summed(database: Database, name: str) -> bool:
    return name == "mpiprocs" or bool(set(database.flags(name)) & set("nq"))


def _is_size(database: Database, name: str, fields: texts.Fields) -> bool:
    return database.kind(name) == "size" and name in dict(fields)


def within_limits(database: Database, record: Record, queue: Attributes) -> bool:
    """Say whether a job keeps to `resources_min` and `resources_max` in this queue."""
    most = {**section(database.server, "resources_max."), **section(queue, "resources_max.")}
    for sign, limits in ((1, most), (-1, section(queue, "resources_min."))):
        for name in limits.keys() & record.resources.keys():
            kind = database.kind(name)
            asked = record.resources[name]
            if kind not in _NUMERIC and asked != limits[name]:
                raise NotModelled(f"a limit on {name}, which is no number")
            if kind in _NUMERIC and sign * (texts.amount(kind, asked) - texts.amount(kind, limits[name])) > 0:
                return False
    return True
