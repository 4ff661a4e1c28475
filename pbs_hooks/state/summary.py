"""What only root can read, shown to all as a resource of the server: the config, and what the schedulers check.

It lets the command answer as the hooks would, on a login node or from a saved `print server`.
"""

import json
from typing import AbstractSet, Optional
from urllib.parse import quote, unquote

import attr

from nodefilter.errors import Error
from pbs_hooks.config import Config, read_config
from pbs_hooks.names import SITE_KEY
from pbs_hooks.server.qmgr import ServerSettings

_ATTRIBUTE = f"resources_available.{SITE_KEY}"


@attr.frozen
class SiteSummary:
    """The config and the resources that the schedulers check, as the server's `nf_site` shows them to all."""

    config: Config
    scheduled: AbstractSet[str]

    @classmethod
    def shown_in(cls, settings: ServerSettings) -> Optional["SiteSummary"]:
        """Read the summary from a server's settings. It is None if there is none that this release can read."""
        try:
            data = json.loads(unquote(settings.server[_ATTRIBUTE]))
            return cls(read_config(json.dumps(data["config"])), frozenset(data["scheduled"]))
        except (LookupError, ValueError, TypeError, Error):
            return None

    def qmgr_line(self) -> str:
        """The qmgr command that puts this summary on the server."""
        data = {"config": json.loads(self.config.to_json()), "scheduled": sorted(self.scheduled)}
        return f"set server {_ATTRIBUTE} = {quote(json.dumps(data, separators=(',', ':')), '')}"
