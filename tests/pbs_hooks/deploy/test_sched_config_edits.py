"""What an admin saves in sched_config while we install or uninstall stays there."""

import pytest

from pbs_hooks.server.commands import Commands
from pbs_hooks.server.sched_config import checks


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_an_edit_that_is_saved_after_the_first_step_is_kept(bare, cli, monkeypatch, command):
    if command == "uninstall":
        bare.install()
    qmgr = Commands.qmgr
    edits = ["# mine\n"]

    def edit_meanwhile(commands, lines):
        if edits and any(line.startswith(("create resource", "delete resource")) for line in lines):
            bare.sched_config.write_text(bare.sched_config.read_text() + edits.pop())
        return qmgr(commands, lines)

    monkeypatch.setattr(Commands, "qmgr", edit_meanwhile)
    assert cli(command)[0] == 0
    text = bare.sched_config.read_text()
    assert (text.endswith("# mine\n"), checks(text, "nf_set")) == (True, command == "install")
