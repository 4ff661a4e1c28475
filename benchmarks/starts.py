"""What the guard adds to the server's time for 500 plain starts, beside an empty runjob hook, at 1,000 vnodes.

The empty hook runs on a server without nodefilter, half of its turns before the install and half after the uninstall.
Neither side has a hook on the MoM, which is paused while the server is timed. `guest` measures the MoM's part.
"""

import contextlib
import io
import sys

from pbs_hooks import cli

from .clusters import vnodes
from .guest import starting_500
from .live import EMPTY_HOOK, bench, compared

EMPTY = "with an empty hook"


def _times(site, turns):
    times = [starting_500(site)[0] for _ in range(turns)]
    print(*(f"{each:.0f} ms" for each in times), flush=True)
    return times


def _times_with_an_empty_hook(site, turns):
    site.server.create_import_hook("empty", {"event": "runjob"}, EMPTY_HOOK)
    site.qmgr("set sched default job_run_wait = none")
    times = _times(site, turns)
    site.qmgr("delete hook empty", "set sched default job_run_wait = runjob_hook")
    return times


def main():
    turns = int(sys.argv[1]) if sys.argv[1:] else 4
    with bench() as site:
        site.declare(vnodes(1000))
        samples = {EMPTY: _times_with_an_empty_hook(site, (turns + 1) // 2)}
        site.install(environment={"enabled": False})
        samples["with nodefilter"] = _times(site, turns)
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["uninstall"])
        samples[EMPTY] += _times_with_an_empty_hook(site, turns // 2)
        compared("500 plain jobs in one cycle, until the server has started all", samples, EMPTY)


if __name__ == "__main__":
    main()
