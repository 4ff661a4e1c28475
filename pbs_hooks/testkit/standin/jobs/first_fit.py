"""Placing chunks on the first hosts that hold them. It is no scheduler: no priority, backfill or preemption."""

from typing import Dict, Iterator, List, Optional, Sequence, Set

from ...errors import NotModelled
from .. import texts
from ..database import AVAILABLE, Database, Record
from ..status import Amounts, assigned

# For each vnode of one chunk, what it gives.
Shares = Dict[str, Dict[str, float]]


def _vnodes_of(record: Record) -> Set[str]:
    text = record.attributes.get("exec_vnode") or record.attributes["resv_nodes"]
    return set(texts.vnodes_of(text))


def open_vnodes(database: Database, queue: str) -> Iterator[str]:
    """Yield the vnodes on which a job in this queue can start."""
    nodes = database.nodes
    own = queue if any(each.get("queue") == queue for each in nodes.values()) else None
    return (name for name, each in nodes.items() if each.get("queue") == own and database.is_usable(name))


class FirstFit:
    """Places one job or reservation on the `vnodes` that it may use. `has` is what those offer."""

    def __init__(
        self, database: Database, record: Record, vnodes: Sequence[str], has: Optional[Amounts] = None
    ) -> None:
        self._database = database
        self._record = record
        self._vnodes = vnodes
        self._has = has
        self._place = record.resources["place"].lower().split(":")

    def place(self, others: Sequence[Record]) -> Optional[str]:
        """Return an exec_vnode that fits beside the jobs and reservations in `others`, or None if there is none.

        As in PBS, groups are ignored if none could ever hold the job.
        """
        mine = any(word.startswith("excl") for word in self._place)
        taken = {vnode for each in others if mine or "excl" in each.resources["place"] for vnode in _vnodes_of(each)}
        exec_vnodes = [each.attributes.get("exec_vnode") or each.attributes["resv_nodes"] for each in others]
        for pool in [group for group in self._groups() if self._on(group, [])] or [list(self._vnodes)]:
            found = self._on([vnode for vnode in pool if vnode not in taken], exec_vnodes)
            if found:
                return found
        return None

    def _value(self, vnode: str, name: str) -> Optional[str]:
        text = self._database.nodes[vnode].get(AVAILABLE + name)
        return self._value(text[1:], name) if text and text.startswith("@") else text

    def _by(self, name: str, vnodes: Sequence[str]) -> List[List[str]]:
        groups: Dict[str, List[str]] = {}
        for vnode in vnodes:
            for item in (self._value(vnode, name) or "").split(","):
                groups.setdefault(item, []).append(vnode)
        return [group for value, group in groups.items() if value]

    def _groups(self) -> Iterator[List[str]]:
        server = self._database.server
        settings = {**server, **self._database.queues.get(self._record.attributes["queue"], {})}
        keys = settings.get("node_group_key", "") if server.get("node_group_enable") == "True" else ""
        for key in [word[6:] for word in self._place if word.startswith("group=")] or filter(None, keys.split(",")):
            yield from self._by(self._database.defined(key) or key, self._vnodes)

    def _on(self, vnodes: Sequence[str], others: Sequence[str]) -> Optional[str]:
        hosts = self._by("host", vnodes)
        attempts = ([host] for host in hosts) if "pack" in self._place else [hosts]
        return next(filter(None, (self._on_hosts(each, assigned(self._database, others)) for each in attempts)), None)

    def _on_hosts(self, hosts: List[List[str]], used: Amounts) -> Optional[str]:
        placed: List[Shares] = []
        for count, fields in texts.chunks(self._record.attributes["schedselect"]):
            wanted = len(placed) + count
            for host in hosts:
                while len(placed) < wanted:
                    shares = self._chunk(self._open(host, placed), dict(fields), used)
                    if not shares:
                        break
                    placed.append(shares)
            if len(placed) < wanted:
                return None
        return "+".join(f"({'+'.join(self._piece(*share) for share in shares.items())})" for shares in placed)

    def _piece(self, vnode: str, given: Dict[str, float]) -> str:
        return ":".join(
            [vnode, *(f"{name}={texts.written(self._database.kind(name), n)}" for name, n in given.items())]
        )

    def _open(self, host: List[str], placed: List[Shares]) -> List[str]:
        if "scatter" not in self._place and "vscatter" not in self._place:
            return host
        unused = [vnode for vnode in host if not any(vnode in shares for shares in placed)]
        return unused if "vscatter" in self._place or unused == host else []

    def _chunk(self, host: List[str], fields: Dict[str, str], used: Amounts) -> Optional[Shares]:
        """Place one chunk on the vnodes of one host, and return what each gives, or None if it does not fit.

        As in PBS, a resource that is not on the resources: line is ignored, unless it is a boolean.
        """
        database = self._database
        checked = fields.keys() - {"mpiprocs", "ompthreads"} if database.checked is None else database.checked
        asked = {k: v for k, v in fields.items() if k in checked or database.kind(k) == "boolean"}
        amounts = {k: texts.amount(database.kind(k), v) for k, v in asked.items() if "n" in database.flags(k)}
        suitable = [v for v in host if all(self._suits(v, k, text) for k, text in asked.items() if k not in amounts)]
        free = {(v, name): self._offers(v, name) - used[v, name] for v in suitable for name in amounts}
        for vnodes in [*([vnode] for vnode in suitable), suitable]:
            if vnodes and all(sum(free[v, name] for v in vnodes) >= amount for name, amount in amounts.items()):
                return _take(vnodes, amounts, free, used)
        return None

    def _offers(self, vnode: str, name: str) -> float:
        if self._has is not None:
            return self._has[vnode, name]
        return texts.amount(self._database.kind(name), self._value(vnode, name) or "0")

    def _suits(self, vnode: str, name: str, text: str) -> bool:
        kind = self._database.kind(name)
        has = self._value(vnode, name)
        if kind == "boolean":
            return texts.normal(kind, text) == (has or "False")
        if kind.startswith("string"):
            return has is not None and not set(text.strip("\"'").split(",")).isdisjoint(has.split(","))
        try:
            return texts.amount(kind, has or "0") >= texts.amount(kind, text)
        except ValueError:
            raise NotModelled(f"what the scheduler makes of {name}={text}") from None


def _take(vnodes: List[str], amounts: Dict[str, float], free: Amounts, used: Amounts) -> Shares:
    shares: Shares = {}
    for name, left in amounts.items():
        for vnode in vnodes:
            share = min(left, free[vnode, name])
            if share > 0:
                shares.setdefault(vnode, {})[name] = share
                used[vnode, name] += share
                left -= share
    return shares or {vnodes[0]: {}}
