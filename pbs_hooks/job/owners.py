"""Who a job's owner is, to PBS's access lists and to ours."""

import contextlib
import grp
import os
import pwd
from typing import List, Sequence


def groups_of(user: str) -> List[str]:
    """The user's own group comes first. It may ask a directory service, so call it only where groups matter."""
    try:
        own = pwd.getpwnam(user).pw_gid
    except KeyError:
        return []
    names = []
    for number in dict.fromkeys([own, *os.getgrouplist(user, own)]):
        with contextlib.suppress(KeyError):
            names.append(grp.getgrgid(number).gr_name)
    return names


def is_on_list(user: str, entries: Sequence[str]) -> bool:
    """For `acl_users`. The first entry that names the user decides. We do not know the host, so any will do."""
    for entry in entries:
        if entry.lstrip("+-").partition("@")[0] == user:
            return not entry.startswith("-")
    return "+" in entries
