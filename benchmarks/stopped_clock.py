"""The real server and scheduler on a clock that stands still until we move it. This needs libfaketime.

Only these two daemons and the server's children see that clock. The machine's own is left alone.
"""

import calendar
import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from pbs_hooks.names import STATE_FOLDER

# In the past, so that the logs of today stay the newest.
_YEAR = 2001
_BEGINNING = calendar.timegm((_YEAR, 6, 4, 0, 0, 0))
# Every sleep is so many times shorter, among them the pauses of the periodic hooks' children.
_HASTE = 25
_LOGS = ("server_logs", "sched_logs", "server_priv/accounting")
_PATIENCE_SECONDS = 20
_POLL_SECONDS = 0.001
# The kernel's functions in which a process waits for its next request, or sleeps.
_IDLE = ("poll", "select", "nanosleep")


class Clock:
    def __init__(self, site):
        self._site = site
        self._file = site.server.workdir / "clock"
        self.now = _BEGINNING - 3600

    @property
    def variables(self):
        return {
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_FMT": "%s",
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def move_to(self, moment):
        self.now = moment
        self._write(f"{moment:.1f} x{_HASTE}")

    def let_run(self):
        """The daemons neither start nor stop on a clock that stands still."""
        self._write(f"{self.now - time.time():+.0f} x1")

    def _write(self, text):
        draft = self._file.with_suffix(".new")
        draft.write_text(text + "\n")
        draft.replace(self._file)

    def wake_mom(self):
        """It would sleep for a second before it tells the server that a job has ended."""
        os.kill(_daemon_id(self._site.server.home, "mom"), signal.SIGCHLD)

    def settle(self):
        """Returns when no daemon has stirred while each child of a periodic hook has had a look for work."""
        wait_for(self._is_settled, "the server, the scheduler and the period to come to rest")

    def _is_settled(self):
        home = self._site.server.home
        server, scheduler = (_daemon_id(home, name) for name in ("server", "sched"))
        if not _waits_in(server, ("epoll", "ep_poll")) or not _waits_in(scheduler, _IDLE):
            return False
        before = [_times_asleep(server), _times_asleep(scheduler)]
        children = {child: _times_asleep(child) for child in _children(server)}
        if children:
            # A child that sees no change in this folder makes longer pauses.
            os.utime(str(home / STATE_FOLDER))

        def have_rested():
            are_idle = _waits_in(server, _IDLE) and _waits_in(scheduler, _IDLE)
            return are_idle and before == [_times_asleep(server), _times_asleep(scheduler)]

        # The first sleep may end a look that began too early.
        while any(_times_asleep(child) < count + 2 for child, count in children.items()):
            time.sleep(_POLL_SECONDS)
            if not have_rested():
                return False
        return all(_waits_in(child, _IDLE) for child in children) and have_rested()


def wait_for(done, what):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done():
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}")
        time.sleep(_POLL_SECONDS)


def _daemon_id(home, name):
    return int((home / f"{name}_priv" / f"{name}.lock").read_text())


def _about(process, name):
    try:
        return Path(f"/proc/{process}/{name}").read_text()
    except OSError:
        return ""


def _children(process):
    return _about(process, f"task/{process}/children").split()


def _waits_in(process, functions):
    function = _about(process, "wchan")
    return any(name in function for name in functions)


def _times_asleep(process):
    after = _about(process, "status").partition("\nvoluntary_ctxt_switches:")[2]
    return int(after.split()[0]) if after else 0


def _library():
    found = [path for folder in ("/usr/lib", "/usr/lib64") for path in Path(folder).glob("*/faketime/*MT.so.1")]
    found += Path("/usr").glob("lib*/faketime/*MT.so.1")
    if not found:
        raise SystemExit("this needs libfaketime. Install the package faketime or libfaketime.")
    return str(found[0])


def _restart(site, name, variables=(), options=()):
    home = site.server.home
    process = _daemon_id(home, name)
    with contextlib.suppress(ProcessLookupError):
        os.kill(process, signal.SIGTERM)
    site.until(lambda: "State:\tZ" in _about(process, "status") or not _about(process, "status"))
    program = site.commands.exec_folder / "sbin" / f"pbs_{name}"
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run([str(program), *options], env={**os.environ, **dict(variables)}, check=True, **quiet)


def _restart_all(site, variables=(), mom_options=()):
    _restart(site, "mom", options=mom_options)
    _restart(site, "sched", variables)
    _restart(site, "server", variables)
    site.until(lambda: not site.server.shell("qstat -B", "root").returncode)
    site.until(lambda: not any("down" in each["state"] for each in site.server.status("node")))


@contextlib.contextmanager
def stopped_clock(site):
    """Meanwhile the MoM only pretends to run jobs, which is its option -m."""
    clock = Clock(site)
    variables = {"LD_PRELOAD": _library(), **clock.variables}
    # A daemon replaces its environment with this file, and libfaketime looks there again and again.
    environment = site.server.home / "pbs_environment"
    before = environment.read_text()
    try:
        environment.write_text(before + "".join(f"{name}={value}\n" for name, value in clock.variables.items()))
        clock.let_run()
        _restart_all(site, variables, ["-m"])
        clock.move_to(_BEGINNING)
        yield clock
    finally:
        environment.write_text(before)
        clock.let_run()
        _restart_all(site)
        for folder in _LOGS:
            for path in (site.server.home / folder).glob(f"{_YEAR}*"):
                path.unlink()
