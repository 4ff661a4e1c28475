"""What is left of a running job when some of its vnodes are released."""

from typing import Collection, Dict, List, Optional, Sequence

from ...errors import NotModelled
from .. import texts
from ..database import RESOURCES, Attributes, Database, Record, Refused
from .runs import Run, chunk_fields, chunk_hosts

_COMPARED = ("ncpus", "mem", "vmem")


def _with_chunks(job: Record, kept: Sequence[int], select: str) -> Attributes:
    attributes = job.attributes
    lists = {key: attributes[key].split("+") for key in ("exec_host", "exec_host2")}
    lists["exec_vnode"] = texts.exec_chunk_texts(attributes["exec_vnode"])
    left = {key: "+".join(chunks[number] for number in kept) for key, chunks in lists.items()}
    return {**left, "schedselect": select, RESOURCES + "select": select}


def without_vnodes(database: Database, job: Record, names: Optional[Collection[str]]) -> Attributes:
    """Return a job's exec_vnode, select and the like once pbs_release_nodes has released `names`.

    That command takes vnodes or hosts. Without `names`, all the vnodes that are on sisters go.
    """
    exec_vnode = job.attributes["exec_vnode"]
    hosts = chunk_hosts(database, exec_vnode)
    on_sisters = [each for each in texts.vnodes_of(exec_vnode) if database.host_of(each) is not hosts[0]]
    for name in names or ():
        if name in texts.vnodes_of(exec_vnode) and name not in on_sisters:
            raise Refused(f"Can't free '{name}' since it's on a primary execution host")
        if name not in on_sisters:
            raise NotModelled(f"releasing {name}, which is none of the job's vnodes")
    released = set(on_sisters if names is None else names)
    kept = []
    chunks = []
    for number, (group, fields) in enumerate(zip(texts.exec_chunks(exec_vnode), chunk_fields(job.schedselect))):
        vnodes = {vnode for vnode, _ in group}
        if vnodes.isdisjoint(released):
            kept.append(number)
            chunks.append((1, sorted({**fields, **_total(database, group)}.items())))
        elif not vnodes <= released:
            raise NotModelled("releasing a part of a chunk")
    return _with_chunks(job, kept, texts.select_of(chunks))


def _total(database: Database, group: Sequence[texts.Share]) -> Dict[str, str]:
    totals: Dict[str, float] = {}
    for name, text in (field for _, given in group for field in given.items()):
        totals[name] = totals.get(name, 0) + texts.amount(database.kind(name), text)
    return {name: texts.written(database.kind(name), total) for name, total in totals.items()}


def pruned(database: Database, run: Run, keep_select: str) -> Optional[Attributes]:
    """Return a job's exec_vnode, select and the like once `job.release_nodes` has cut it down to `keep_select`.

    Return None if the chunks on hosts that have not failed are too few.
    """
    exec_vnode = run.job.attributes["exec_vnode"]
    has = [_amounts(database, _total(database, group)) for group in texts.exec_chunks(exec_vnode)]
    sound = [number for number, host in enumerate(chunk_hosts(database, exec_vnode)) if host not in run.failed]
    kept: List[int] = []
    for fields in chunk_fields(keep_select):
        wanted = _amounts(database, fields)
        found = next((number for number in sound if all(map(float.__ge__, has[number], wanted))), None)
        if found is None:
            return None
        if has[found] != wanted or (found and not kept):
            raise NotModelled("a keep_select whose chunks are not some of the job's, with the first one first")
        sound.remove(found)
        kept.append(found)
    return _with_chunks(run.job, kept, keep_select)


def _amounts(database: Database, fields: Dict[str, str]) -> List[float]:
    return [float(texts.amount(database.kind(name), fields.get(name, "0"))) for name in _COMPARED]
