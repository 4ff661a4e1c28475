"""`config`, and what `install --config` says before it replaces the installed one."""

import json
import sys
from unittest import mock

import pytest

from pbs_hooks.config import read_config

PILOT = {"period": 1, "environment": {"enabled": False}, "access": {"queues": ["workq"]}}
OPENED = {"period": 1, "environment": {"enabled": False}, "aliases": {"new": "ncpus==28"}}


def test_config_prints_what_is_installed_and_installs_again_unchanged(bare, cli):
    assert cli("config")[::2] == (
        2,
        "nodefilter: the server shows no config. nodefilter is not installed, or is of a later release.\n",
    )
    bare.install(**PILOT)
    status, out, _ = cli("config")
    assert (status, read_config(out)) == (0, read_config(json.dumps(PILOT)))
    assert "The config changes" not in cli("install", "--config", bare.write("saved.json", out))[1]


def test_one_who_cannot_read_the_hooks_gets_the_same(bare, cli, monkeypatch):
    as_root = bare.install(**PILOT).cli("config")
    monkeypatch.setattr("pbs_hooks.cli.admin.installed_config", mock.Mock(side_effect=PermissionError))
    assert cli("config") == as_root


def test_the_changes_come_before_the_first_step(bare, cli):
    out = bare.install(**PILOT).cli("install", "--config", bare.write("new.json", json.dumps(OPENED)))[1]
    assert out.startswith(
        "The config changes:\n"
        '  access.queues: ["workq"] -> []\n'
        '  aliases.new: none -> "ncpus==28"\n'
        "  With no access, every user may use nodefilter in every queue.\n"
    )


@pytest.mark.parametrize("answer, status, kept", [("y\n", 0, OPENED), ("\n", 1, PILOT), ("", 1, PILOT)])
def test_on_a_terminal_it_asks_before_it_drops_a_setting(bare, cli, monkeypatch, answer, status, kept):
    bare.install(**PILOT)
    monkeypatch.setattr("sys.stdin", mock.Mock(isatty=lambda: True, readline=lambda: answer))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    done = cli("install", "--config", bare.write("new.json", json.dumps(OPENED)))
    assert done[0] == status and "This drops access.queues. Go on? [y/N] " in done[1]
    assert read_config(cli("config")[1]) == read_config(json.dumps(kept))


def test_users_and_groups_that_do_not_exist_are_named(bare, cli):
    access = {"users": ["root", "nobody_here"], "groups": ["root", "no_such_group"]}
    out = cli("install", "--dry-run", "--config", bare.write("site.json", json.dumps({"access": access})))[1]
    assert [line for line in out.splitlines() if line.startswith("Warning")] == [
        "Warning: access.users has 'nobody_here', which does not exist on this host.",
        "Warning: access.groups has 'no_such_group', which does not exist on this host.",
    ]
