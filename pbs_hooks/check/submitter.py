"""Who submits a job to which server, and what that server would refuse of them."""

from typing import Callable, Mapping, Optional

import attr

from nodefilter.errors import Error, excerpt
from pbs_hooks.job.owners import groups_of, is_on_list
from pbs_hooks.qsub.values import depended_on, subjobs
from pbs_hooks.server.pbsnodes import list_items
from pbs_hooks.server.qmgr import ServerSettings
from pbs_hooks.server.queues import access_list

_MOST_SUBJOBS = "10000"


@attr.frozen
class Submitter:
    """A user who submits a job, together with the settings of the server that gets it.

    `has_job` says whether the server knows a job's id. It is None unless the server is a live one, and only then do the
    accounts on this host tell us anything.
    """

    user: str = ""
    settings: ServerSettings = attr.Factory(ServerSettings)
    has_job: Optional[Callable[[str], bool]] = None

    def check(self, options: Mapping[str, str], attributes: Mapping[str, str]) -> None:
        """Raise `Error` if the server would refuse this user's job, or delete it for an unknown dependency.

        This covers the server's acl_users, the size of an array, and on a live server `depend`, `group_list` and -u.
        `options` are those of qsub, and `attributes` those given with -W.
        """
        server = self.settings.server
        users = access_list(server, "acl_user")
        if users is not None and not is_on_list(self.user, users):
            raise Error(f"PBS would refuse the job, as {excerpt(self.user)} is not in the server's acl_users.")
        queue = self.settings.queues.get(options.get("-q", "").partition("@")[0] or server.get("default_queue", ""), {})
        for most in (server.get("max_array_size", _MOST_SUBJOBS), queue.get("max_array_size", "")):
            if most.isdigit() and (subjobs(options.get("-J", "")) or 0) > int(most):
                raise Error(f"PBS would refuse an array of more than {int(most):,} subjobs (max_array_size).")
        if self.has_job is None:
            return
        for name in depended_on(attributes.get("depend", "")):
            if not self.has_job(name):
                raise Error(f"the server would delete the job, as it depends on the unknown job {excerpt(name)}.")
        for group in list_items(attributes.get("group_list", "")):
            if "@" not in group and group not in groups_of(self.user):
                raise Error(f"PBS would refuse group_list={excerpt(group)}, as {self.user} is not in that group.")
        for other in list_items(options.get("-u", "")):
            if "@" not in other and other != self.user:
                raise Error(f"PBS would refuse -u {excerpt(other)}, unless that user's .rhosts lets {self.user} in.")
