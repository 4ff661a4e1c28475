"""The recipes for workflow tools, each with the real tool. It must be installed for the Python that runs the tests."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest

from pbs_hooks.testkit import MGR_CMD_SET, SERVER
from tests.conftest import ROOT

MODULES = {"Dask": "dask_jobqueue", "Parsl": "parsl", "PSI/J": "psij", "Snakemake": "snakemake"}
FILES = {"python": "recipe.py", "text": "Snakefile", "sh": "recipe.sh"}


@pytest.mark.pbs_live
@pytest.mark.parametrize("tool", MODULES)
def test_the_recipe_runs_its_job_on_the_right_vnode(site, tool):
    if importlib.util.find_spec(MODULES[tool]) is None:
        pytest.skip(f"needs {tool}")
    site.server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    section = (ROOT / "docs" / "workflows.md").read_text().split(f"## {tool}\n")[1].split("\n##")[0]
    blocks = dict(re.findall(r"(?s)```(\w+)\n(.*?)```", section))
    for language, text in blocks.items():
        site.write(FILES[language], text)
    command = "python recipe.py" if "python" in blocks else "sh recipe.sh"
    assert site.run(f"PATH={Path(sys.executable).parent}:$PATH {command}").split()[-1] == "3"
    assert re.findall(r"exec_vnode = \((\w+)", site.run("qstat -fx")) == ["bro1"]
