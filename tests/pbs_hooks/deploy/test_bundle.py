import collections
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import attr
import pytest

from pbs_hooks import names
from pbs_hooks.config import Config
from pbs_hooks.deploy.bundle import write_bundle
from pbs_hooks.deploy.script import hook_script
from pbs_hooks.hook import launcher
from placement.request.layout import LAYOUT_KEYS
from tests.conftest import ROOT


def python(version):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in [*pyenv.glob(f"versions/{version}.*/bin/python"), shutil.which(f"python{version}")]:
        if path and subprocess.run([str(path), "-V"], stdout=subprocess.PIPE, stderr=subprocess.PIPE).returncode == 0:
            return str(path)
    return pytest.skip(f"there is no Python {version} on the PATH or in pyenv")


@pytest.mark.parametrize("version", ["this", "3.6", "3.13"])
def test_the_hooks_run_isolated_as_in_pbs(version, tmp_path):
    write_bundle(tmp_path / "bundle", Config(period=1))
    interpreter = sys.executable if version == "this" else python(version)
    script = ROOT / "tests" / "isolated_run.py"
    printed = subprocess.check_output(
        [interpreter, "-I", "-S", "-OO", str(script), str(tmp_path), str(Path(attr.__file__).parent.parent)]
    )
    vnodes, refusals, seen = json.loads(printed.decode())
    assert vnodes == ["has1", "bro1"]
    assert refusals == [
        "qrun: nodefilter: san1 does not match the filter of chunk 1 (model==bro or model==h*). 0.standin",
        "qsub: nodefilter: unknown resource 'modle'. Did you mean 'model'?",
    ]
    assert seen == "[] False"


def test_the_script_carries_the_licences_of_its_libraries():
    header = hook_script().partition('"""')[0]
    assert all(f"# {library} " in header for library in ("attrs", "lark", "sortedcontainers"))
    assert header.count("Permission is hereby granted") == 2 and "Apache License" in header


def test_the_script_carries_the_source_unchanged():
    scope = {}
    exec(hook_script().rpartition("import pbs\n")[0], scope)  # noqa: S102
    for name in ("nodefilter/grammar.py", "pbs_hooks/hook/loader.py", "placement/request/select.py"):
        assert scope["sources"]()[name] == (ROOT / name).read_text() + "\n"


def test_the_script_has_the_constants_that_its_launcher_imports():
    scope = {}
    top = hook_script().partition("def sources():")[0]
    exec(top, scope)  # noqa: S102
    assert (scope["LAYOUT_KEYS"], scope["STATE_FOLDER"]) == (LAYOUT_KEYS, names.STATE_FOLDER)
    assert "from pbs_hooks" not in top and "from placement" not in top


@pytest.mark.parametrize("hook", [names.PERIODIC_HOOK, *names.WRITER_HOOKS])
@pytest.mark.parametrize("failure", [IndexError, MemoryError, KeyboardInterrupt, SystemExit])
def test_a_periodic_hook_never_rejects(hook, failure):
    """The hook's alarm arrives as KeyboardInterrupt."""
    pbs = mock.Mock(pbs_conf={"PBS_HOME": "/nowhere"})
    pbs.event().configure_mock(type=pbs.PERIODIC, hook_name=hook)
    leaving = mock.patch("os._exit", side_effect=ChildProcessError)
    with mock.patch.object(launcher, "load", side_effect=failure), leaving as leave, pytest.raises(ChildProcessError):
        launcher.launch(pbs, "package", dict)
    assert (leave.call_args, pbs.event().reject.called, pbs.event().accept.called) == (mock.call(0), False, False)


def test_the_launcher_leaves_a_qalter_of_no_job_to_pbs():
    pbs = SimpleNamespace(RESVSUB=1, RUNJOB=2, MODIFYRESV=0, MODIFYJOB=3)
    change = SimpleNamespace(Resource_List=collections.defaultdict(type(None), node_filter="model==bro"))
    event = SimpleNamespace(type=pbs.MODIFYJOB, hook_name=names.SUBMIT_HOOK, job=change, job_o=change)
    assert launcher.concerns_us(pbs, event)
    event.job_o = None
    assert not launcher.concerns_us(pbs, event)
