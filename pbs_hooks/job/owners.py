"""Who a job's owner is, to PBS's access lists and to ours."""

import contextlib
import grp
import os
import pwd
from typing import List, Sequence


def groups_of(user: str) -> List[str]:
    """Return the names of a user's groups, with the primary one first. An unknown user has none.

    It may ask a directory service, so call it only where groups matter.
    """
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
    """Say whether a list such as `acl_users` lets a user in.

    The first entry that names the user decides. We do not know the user's host, so any will do.

    >>> is_on_list("ann", ["-ann@login1", "+"]), is_on_list("bob", ["-ann@login1", "+"])
    (False, True)
    """
    for entry in entries:
        if entry.lstrip("+-").partition("@")[0] == user:
            return not entry.startswith("-")
    return "+" in entries
