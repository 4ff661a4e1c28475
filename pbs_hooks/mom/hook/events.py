"""Hands an event to its handler. Each is imported only when it is needed, as every event starts a new Python."""

from typing import Any, Callable, Dict, Mapping

from .mom_event import MomEvent


def handle(
    pbs: Any, task: str, config: Mapping[str, Any], folder: str, release: str, sources: Callable[[], Dict[str, str]]
) -> None:
    """Do one task of ours for the MoM's present event."""
    event = MomEvent(pbs, config, folder, release, sources)
    if task == "environment":
        from .begin import begin

        begin(event)
    elif task == "confinement":
        from .confine import confine

        confine(event)
    elif task == "resizing":
        from .resize import resize

        resize(event)
    elif task == "resuming":
        from .resume import resume

        resume(event)
    else:
        from .report import append_report

        append_report(event)
