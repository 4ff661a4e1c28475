"""Hearing of an admin's change, through PBS's `management` event. It is part of the launcher, and loads nothing.

The event comes after the change is made and before qmgr or pbsnodes returns. So whatever is submitted afterwards finds
the note that is left here, and the period reads the server without waiting for the end of its interval.
"""

import os

from pbs_hooks.names import CAP_KEY, CHANGED, SITE_KEY, WAKE_WHOLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# We set these ourselves, or nothing that we do depends on them.
UNIMPORTANT_ATTRIBUTES = ("comment", "scheduling")


def note_change(pbs: "Any", folder: str) -> None:
    """Leave a note for the period and for admission, if the request has changed something that they know."""
    event = pbs.event()
    request = event.management
    # The server makes such requests for the queue of each reservation. Its confirmation wakes the period.
    if request is None or request.reply_code or event.requestor == "pbs_server" or request.cmd == pbs.MGR_CMD_EXPORT:
        return
    if request.objtype in (pbs.MGR_OBJ_HOOK, pbs.MGR_OBJ_PBS_HOOK):
        leave_note(folder, WAKE_WHOLE)
    elif request.objtype == pbs.MGR_OBJ_NODE and request.cmd == pbs.MGR_CMD_CREATE:
        leave_note(folder, CHANGED, request.objname + "\n")
    elif not request.attribs or not all(map(is_unimportant, request.attribs)):
        leave_note(folder, CHANGED)


def is_unimportant(attribute: "Any") -> bool:
    """Whether a change of this attribute leaves all that we know of the server as it is."""
    is_our_own = attribute.name == "resources_available" and attribute.resource in (SITE_KEY, CAP_KEY)
    return is_our_own or attribute.name.lower() in UNIMPORTANT_ATTRIBUTES


def leave_note(folder: str, name: str, text: str = "") -> None:
    """Add to a file in the state folder, and make it if need be."""
    try:
        with open(os.path.join(folder, name), "a") as file:
            file.write(text)
    except OSError:
        return  # The period still comes at its usual time.
