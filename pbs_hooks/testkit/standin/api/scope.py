"""What all the objects of one event share."""

from typing import Any, Dict

from ..database import Database
from ..hosts import Host
from .constants import MOM_EVENTS


class Scope:
    """What the objects of one event have in common.

    `is_decided` holds from a hook's `accept` or `reject` until the next hook starts.

    `as_text` is a quirk of PBS. Whether a list of resources has typed values is a switch that all lists share. Making
    the object of the server or of a queue, which PBS does once in an event, sets it to text, and making any other sets
    it back. A list keeps the types that it got when it was first indexed.
    """

    def __init__(self, database: Database, event: str, host: Host) -> None:
        self.database = database
        self.event = event
        self.host = host
        self.on_mom = event in MOM_EVENTS
        self.is_decided = False
        self.restarts_cycle = False
        self.as_text = False
        self.server: Any = None
        self.queues: Dict[str, Any] = {}

    def log(self, level: int, kind: str, name: str, message: str) -> None:
        """Write a line to the MoM's or the server's log, as the Python that runs the hook would."""
        if self.on_mom:
            self.host.log(level, kind, name, message, "pbs_python")
        else:
            self.database.logs.server(level, kind, name, message)
