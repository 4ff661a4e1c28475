"""Telling the owner of a reservation that holds vnodes which its filter excludes.

PBS lets no hook refuse a confirmation, and a vnode can change afterwards. A reservation has no comment either. So its
owner gets a mail, and its name a prefix, which also shows that the mail has been sent.
"""

import subprocess
from typing import Mapping, Optional

from nodefilter.conditions import Resource
from nodefilter.errors import excerpt
from nodefilter.values import Value
from pbs_hooks.job.record import Record
from pbs_hooks.server.commands import Commands
from placement.capacity.cluster import Cluster
from placement.planner.audit import Audit
from placement.planner.placed import pair_up
from placement.vnodes.bitset import union
from placement.vnodes.folding import abridged

PREFIX = "EXCLUDED_NODES."
_LONGEST_NAME = 200
_SECONDS_FOR_MAIL = 10


def fault_of(record: Record, cluster: Cluster) -> Optional[str]:
    """Say how a reservation's vnodes break its filters. Return None if they do not, or if it has no vnodes yet."""
    inventory = cluster.inventory

    def value(vnode: str, resource: Resource) -> Optional[Value]:
        position = inventory.position_of(vnode)
        return None if position is None else inventory.values(resource)[position]

    if not record.job.exec_vnode:
        return None
    placement = pair_up(record.job.exec_vnode, [each.chunk.count for each in record.present], record.present, value)
    if placement.in_order:
        return next(Audit(cluster, value).filter_faults(record.specs, record.request.filters, placement.chunks), None)
    # pbs_ralter has dropped some of its chunks, or it has lost some vnodes.
    held = inventory.with_names(placement.chunks[0].vnodes)
    strays = held & ~union(cluster.matched(spec.filter) for spec in record.specs)
    return f"none of its filters matches {abridged(inventory.named(strays))}." if strays else None


def tell_owner(
    name: str, attributes: Mapping[str, str], fault: str, server: Mapping[str, str], commands: Commands
) -> None:
    """Put `PREFIX` before the reservation's name, and mail the `fault` to its Mail_Users or else its owner.

    If the name has the prefix already, the mail has been sent and this does nothing.
    """
    own_name = attributes.get("Reserve_Name", "")
    if own_name.startswith(PREFIX):
        return
    commands.run("pbs_ralter", "-N", (PREFIX + own_name)[:_LONGEST_NAME], name)
    recipients = (attributes.get("Mail_Users") or attributes["Reserve_Owner"]).split(",")
    text = (
        f"Subject: PBS reservation {excerpt(name)} holds nodes that its filter excludes\n\n{fault}\n"
        "Jobs in it keep off those nodes only if they have the filter too. For other nodes, submit it again.\n"
    )
    mailer = [server.get("mailer", "/usr/sbin/sendmail"), "-f", server.get("mail_from", "adm"), "--", *recipients]
    subprocess.run(mailer, input=text.encode(), check=True, timeout=_SECONDS_FOR_MAIL)
