import pytest

from pbs_hooks.server import errors
from pbs_hooks.server.commands import Commands


@pytest.mark.parametrize(
    ("command", "printed", "expected"),
    [
        ("qstat", "qstat: Unknown Job Id 7.server", errors.UnknownJob),
        ("qstat", "qstat: 7.server Job has finished, use -x or -H", errors.JobFinished),
        ("pbsnodes", "pbsnodes: Server has no node list", errors.NoVnodes),
        ("qmgr", "qmgr obj=nf_plan svr=default: Resource busy on job", errors.ResourceBusy),
        ("qsub", "qsub: nodefilter: Yes.", errors.RefusedByNodefilter),
        ("qsub", "qsub: the cluster is busy, and your project has finished", errors.CommandFailed),
        ("qstat", "Connection refused", errors.CommandFailed),
    ],
)
def test_a_failure_has_a_type_and_keeps_the_words_of_pbs(tmp_path, command, printed, expected):
    program = tmp_path / "bin" / command
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho '{printed}' >&2\nexit 1\n")
    program.chmod(0o755)
    with pytest.raises(errors.CommandFailed) as raised:
        Commands(tmp_path, tmp_path).run(command)
    assert raised.type is expected
    assert str(raised.value) == f"{command} failed: {printed}"
