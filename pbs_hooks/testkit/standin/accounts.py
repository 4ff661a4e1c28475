"""Users and groups. The stand-in needs no accounts, and goes by this machine's where it has them."""

import grp
import pwd
from typing import Optional

_getpwnam = pwd.getpwnam


def _account(user: str) -> Optional[pwd.struct_passwd]:
    try:
        return _getpwnam(user)
    except KeyError:
        return None


def home_of(user: str) -> str:
    account = _account(user)
    return account.pw_dir if account else f"/home/{user}"


def group_of(user: str) -> str:
    account = _account(user)
    try:
        return grp.getgrgid(account.pw_gid).gr_name if account else user
    except KeyError:
        return "-default-"


def is_member(user: str, group: str) -> bool:
    """A user who has no account here is taken to be in any group."""
    if group == group_of(user) or not _account(user):
        return True
    try:
        return user in grp.getgrnam(group).gr_mem
    except KeyError:
        return False
