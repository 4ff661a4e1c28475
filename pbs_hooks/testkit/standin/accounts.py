"""Users and groups. The stand-in needs no accounts, and goes by this machine's where it has them."""

import grp
import pwd
import zlib
from typing import Iterable, Optional

_getpwnam = pwd.getpwnam
_getpwuid = pwd.getpwuid
# Far above the numbers that systems give out.
_FIRST_INVENTED = 2**30


def _account(user: str) -> Optional[pwd.struct_passwd]:
    try:
        return _getpwnam(user)
    except KeyError:
        return None


def account_of(user: str) -> pwd.struct_passwd:
    """Return the user's account on this machine, or else an invented one."""
    number = _FIRST_INVENTED + zlib.crc32(user.encode()) % _FIRST_INVENTED
    return _account(user) or pwd.struct_passwd((user, "x", number, number, "", f"/home/{user}", "/bin/sh"))


def with_number(number: int, users: Iterable[str]) -> pwd.struct_passwd:
    """Return the account with this user id, as `pwd.getpwuid` does, but also know the invented ones of `users`."""
    known = (account for account in map(account_of, sorted(users)) if account.pw_uid == number)
    return next(known, None) or _getpwuid(number)


def group_of(user: str) -> str:
    """Give the name of a user's primary group."""
    account = _account(user)
    try:
        return grp.getgrgid(account.pw_gid).gr_name if account else user
    except KeyError:
        return "-default-"


def is_member(user: str, group: str) -> bool:
    """Say whether a user is in a group. A user who has no account here is taken to be in any group."""
    if group == group_of(user) or not _account(user):
        return True
    try:
        return user in grp.getgrnam(group).gr_mem
    except KeyError:
        return False
