"""The admin's pages, against what is installed."""

import re

from pbs_hooks.deploy.mom_hooks import MOM_HOOKS
from pbs_hooks.names import HOOKS, RESOURCES
from tests.conftest import ROOT


def test_the_install_page_lists_every_resource_and_hook():
    table = (ROOT / "docs" / "install.md").read_text().split("## What goes on a site")[1].split("\n\n")[1]
    listed = set(re.findall(r"`(\w+)`", table))
    for stem, first, last in re.findall(r"`(\w+)(\d)` to `\1(\d)`", table):
        listed.update(f"{stem}{number}" for number in range(int(first), int(last)))
    assert {*RESOURCES, *HOOKS, *MOM_HOOKS} - listed == set()
