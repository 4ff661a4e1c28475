"""A real bash whose `nodefilter` and PBS commands reach a test's server, so that examples run as they are printed."""

import json
import os
import select
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

from pbs_hooks.testkit import ROOT_USER, TEST_USER
from pbs_hooks.testkit.backend import Context

USERS_COMMANDS = ("qsub", "qstat", "qalter", "qdel", "qrls", "pbs_rsub", "pbs_ralter")
ADMINS_COMMANDS = ("qmgr", "pbsnodes")
# The stand-in lives in the test's process, so each of those commands hands its words to that process.
RELAY = """#!{python} -IS
import json, os, socket, sys
words = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
given = sys.stdin.read() if words[0] == "qmgr" and "-c" not in words else ""
with socket.socket(socket.AF_UNIX) as test:
    test.connect({address!r})
    test.sendall(json.dumps([words, given, os.getcwd()]).encode() + b"\\n")
    status, out, error = json.loads(test.makefile().readline())
print(out, end="", flush=True)
print(error, end="", file=sys.stderr)
sys.exit(status)
"""


class Terminal:
    """Runs shell text in the site's working folder. `folder` is an empty one for its own files.

    The test's process follows the shell from folder to folder, so let `monkeypatch.chdir` bring it back.
    """

    def __init__(self, site, folder):
        self._site = site
        self._folder = folder
        self._address = str(folder / "socket")
        for name in ("nodefilter", *USERS_COMMANDS, *ADMINS_COMMANDS):
            (folder / name).write_text(RELAY.format(python=sys.executable, address=self._address))
            (folder / name).chmod(0o755)

    def run(self, text):
        """Give the exit status, and both outputs together. The first command to fail ends the text."""
        printed = self._folder / "printed"
        with socket.socket(socket.AF_UNIX) as listener, printed.open("w") as output:
            listener.bind(self._address)
            listener.listen()
            bash = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail", "-c", text],
                cwd=str(self._site.server.workdir),
                env={"PATH": f"{self._folder}:{os.environ['PATH']}", "HOME": str(self._site.server.workdir)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            while bash.poll() is None:
                if select.select([listener], [], [], 0.01)[0]:
                    self._serve(listener.accept()[0])
        os.unlink(self._address)
        return bash.returncode, printed.read_text()

    def _serve(self, relay):
        with relay, relay.makefile() as lines:
            words, given, folder = json.loads(lines.readline())
            os.chdir(folder)
            answer = self._nodefilter(words[1:]) if words[0] == "nodefilter" else self._pbs(words, given)
            relay.sendall(json.dumps(answer).encode() + b"\n")

    def _nodefilter(self, arguments):
        with mock.patch("getpass.getuser", lambda: TEST_USER):
            return self._site.cli(*arguments)

    def _pbs(self, words, given):
        user = ROOT_USER if words[0] in ADMINS_COMMANDS else TEST_USER
        done = self._site.server._backend.run(words, user, given, Context(Path.cwd()))
        return done.returncode, done.stdout, done.stderr
