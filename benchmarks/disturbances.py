"""What happens to the site during the soak, beside its jobs."""

import contextlib
import io
import os
import random
import signal
import subprocess
import time

from pbs_hooks import cli
from pbs_hooks.server.qstat import read_status

from .generated import request

REFUSER = """
import pbs
if pbs.event().requestor == "root":
    pbs.event().reject("root alters no job here")
"""
_SECONDS_BETWEEN_CHANGES = 10
_SECONDS_BETWEEN_RESERVATIONS = 30
# From a reservation's submission to its end.
SECONDS_RESERVED = 75


class Disturbances:
    """`states` has the vnodes' resources, each with the time from which they may have held and that by which they did.

    `reserved` has the chunks, the vnodes and the time of each confirmed reservation.
    """

    def __init__(self, site, vnodes, install):
        self._site = site
        self._install = install
        self._generator = random.Random(5)
        self.states = [(0, 0, vnodes)]
        self.reserved = []
        self.uninstalled_at = None

    def run(self, seconds):
        """Each part of the soak's length has its own event, and vnodes change and are reserved throughout."""
        once = {
            0.15: self._refuse_alterations,
            0.30: self._allow_alterations,
            0.40: self._restart_server,
            0.50: self._site.server.restart_mom,
            0.60: self._kill_server,
            0.80: self._uninstall_and_reinstall,
        }
        events = [(share * seconds, event) for share, event in once.items()]
        events += [(moment, self._change_a_vnode) for moment in range(5, seconds, _SECONDS_BETWEEN_CHANGES)]
        events += [(moment, self._reserve) for moment in range(7, seconds - 90, _SECONDS_BETWEEN_RESERVATIONS)]
        began = time.time()
        for moment, event in sorted(events, key=lambda each: each[0]):
            time.sleep(max(0, began + moment - time.time()))
            event()

    def possible_states(self, moment):
        """Two, if a vnode was being changed then."""
        replaced_at = [done for _, done, _ in self.states[1:]] + [float("inf")]
        return [vnodes for (begun, _, vnodes), until in zip(self.states, replaced_at) if begun <= moment <= until]

    def _change_a_vnode(self):
        vnodes = self.states[-1][2]
        name = self._generator.choice([name for name in vnodes if "[" not in name])
        key, value = self._generator.choice([("switch", "sw1"), ("switch", "sw2"), ("bigmem", True), ("mem", "256gb")])
        begun = time.time()
        self._site.qmgr(f"set node {name} resources_available.{key} = {value}")
        self.states.append((begun, time.time(), {**vnodes, name: {**vnodes[name], key: value}}))

    def _reserve(self):
        asked = request(self._generator, 2)
        start = time.strftime("%Y%m%d%H%M.%S", time.localtime(time.time() + SECONDS_RESERVED - 15))
        line = f"pbs_rsub -I 10 -R {start} -D 15 {asked.options if self._install else asked.plain_options}"
        answer = self._site.shell([line])
        if answer.endswith(" CONFIRMED\n"):
            attributes = read_status(self._site.commands.run("pbs_rstat", "-f"))[answer.split()[0]]
            self.reserved.append((asked.chunks, attributes["resv_nodes"], time.time()))

    def _refuse_alterations(self):
        self._site.server.create_import_hook("refuser", {"event": "modifyjob", "order": 2}, REFUSER)

    def _allow_alterations(self):
        self._site.qmgr("delete hook refuser")

    def _restart_server(self):
        self._stop_and_start(signal.SIGTERM)

    def _kill_server(self):
        self._stop_and_start(signal.SIGKILL)

    def _stop_and_start(self, how):
        site = self._site
        server = site.server_id()
        os.kill(server, how)
        site.until(lambda: not os.path.exists(f"/proc/{server}"))
        time.sleep(1)
        quiet = subprocess.DEVNULL
        subprocess.check_call([str(site.commands.exec_folder / "sbin/pbs_server")], stdout=quiet, stderr=quiet)
        site.until(lambda: site.server.shell("qstat -B").returncode == 0)

    def _uninstall_and_reinstall(self):
        self.uninstalled_at = time.time()
        if not self._install:
            return
        with contextlib.redirect_stdout(io.StringIO()):
            if cli.main(["uninstall", "--force"]):
                raise RuntimeError("nodefilter could not be removed")
        self._install()
        self._site.shell(["qselect -h o | xargs -r qrls -h o"], "root")
