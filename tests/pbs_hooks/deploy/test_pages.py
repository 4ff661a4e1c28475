"""The admin's pages, against a server."""

import doctest
import json
import re
import shlex

from pbs_hooks.deploy.mom_hooks import MOM_HOOKS
from pbs_hooks.names import HOOKS, RESOURCES
from tests.conftest import ROOT


def test_the_install_page_lists_every_resource_and_hook():
    table = (ROOT / "docs" / "install.md").read_text().split("## What goes on a site")[1].split("\n\n")[1]
    listed = set(re.findall(r"`(\w+)`", table))
    for stem, first, last in re.findall(r"`(\w+)(\d)` to `\1(\d)`", table):
        listed.update(f"{stem}{number}" for number in range(int(first), int(last)))
    assert {*RESOURCES, *HOOKS, *MOM_HOOKS} - listed == set()


def test_the_examples_of_changing_the_config(bare, cli, monkeypatch):
    page = (ROOT / "docs" / "running.md").read_text()
    bare.queue("trial")
    assert cli("install", "--config", bare.write("pilot.json", re.search(r"```json\n(.*)", page).group(1)))[0] == 0
    monkeypatch.chdir(bare.server.workdir)
    sessions = "".join(re.findall(r"(?ms)^```shell-session\n(.*?)^```", page)).split("$ ")[1:]
    assert len(sessions) == 3
    for line, _, shown in (session.partition("\n") for session in sessions):
        command, *arguments = shlex.split(line)
        if command == "cat":
            bare.write(*arguments, shown)
        else:
            status, out, _ = cli(*arguments)
            assert status == 0 and doctest.OutputChecker().check_output(shown, out, doctest.ELLIPSIS), out
    assert json.loads(cli("config")[1])["access"]["queues"] == ["trial"]
