"""What install and doctor say of a PBS that lacks something."""

import pytest

from pbs_hooks.deploy import requirements
from pbs_hooks.names import HOOKS
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.schedulers import list_schedulers
from tests.pbs_hooks.deploy.test_doctor import said
from tests.pbs_hooks.deploy.test_install import everything

NEEDS = "nodefilter needs OpenPBS 22.05 or PBS Pro 2022.1, or a later release.\n"


def test_a_scheduler_without_job_run_wait(site, cli, monkeypatch):
    qmgr = Commands.qmgr
    monkeypatch.setattr(Commands, "qmgr", lambda self, lines: qmgr(self, lines).replace("job_run_wait", "other"))
    assert cli("install") == (2, "", f"nodefilter: this PBS lacks the scheduler's attribute job_run_wait. {NEEDS}")
    assert "FAULT PBS it lacks the scheduler's attribute job_run_wait." in said(cli)[1]


@pytest.mark.pbs_live
def test_a_server_on_which_asking_for_a_cycle_would_stop_scheduling(bare, cli, monkeypatch):
    before = everything()
    monkeypatch.setattr(requirements, "start_cycle", lambda _: bare.qmgr("set sched default scheduling = false"))
    assert "this PBS lacks a way to start a cycle that leaves `scheduling` as it is." in cli("install")[2]
    assert (list_schedulers(Commands.of_this_host())["default"]["scheduling"], everything()) == ("True", before)


@pytest.mark.pbs_live
def test_what_pbs_python_lacks_is_named(bare, cli, monkeypatch):
    class Connection:
        def call(self, ifl):
            return ifl.pbs_connect, ifl.pbs_unheard_of

    monkeypatch.setitem(HOOKS, "nodefilter_other", {"event": "queuejob,unheard_of"})
    monkeypatch.setattr(requirements, "_COMPILED_MODULES", ("fcntl", "unheard_of"))
    monkeypatch.setattr("pbs_hooks.server.ifl.Connection", Connection)
    lacks = "lacks the hook event unheard_of; lacks the Python module unheard_of; lacks pbs_ifl.pbs_unheard_of"
    assert cli("install") == (2, "", f"nodefilter: this PBS {lacks}. {NEEDS}")
