"""What we rely on in PBS, tried on the server in front of us. A version number would not tell."""

import inspect
import re
import tempfile
from pathlib import Path
from typing import Iterator

from pbs_hooks.names import HOOKS
from pbs_hooks.server import ifl
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.run_wait import RUN_WAIT
from pbs_hooks.server.schedulers import list_schedulers, start_cycle

# PBS's Python runs this as a hook, outside the server. It prints a line for each thing that it lacks.
_PROBE = """
import importlib, sys, pbs
if sys.version_info < (3, 6):
    print("lacks Python 3.6 or later for its hooks")
for event in {events!r}:
    if not hasattr(pbs, event.upper()):
        print("lacks the hook event " + event)
for name, needed in {modules!r}.items():
    try:
        module = importlib.import_module(name)
    except ImportError:
        print("lacks the Python module " + name)
        continue
    for attribute in needed:
        if not hasattr(module, attribute):
            print("lacks " + name + "." + attribute)
try:
    pbs.event().job.Resource_List["nodefilter_undefined"]
    print("lacks an AttributeError in hooks for a resource that is not defined")
except AttributeError:
    pass
"""
_EVENT = "pbs.event().type=queuejob\npbs.event().hook_name=nodefilter\npbs.event().job.Resource_List[ncpus]=1\n"
# A Python can be built without these.
_COMPILED_MODULES = ("fcntl", "hashlib", "math", "select", "zlib")


def lacking(commands: Commands) -> Iterator[str]:
    """Find what this PBS lacks. Each text completes the sentence "this PBS ..."."""
    if (commands.exec_folder / "bin" / "pbs_python").exists():
        yield from _lacking_in_hooks(commands)
    before = list_schedulers(commands)
    if any(RUN_WAIT not in each for each in before.values()):
        yield f"lacks the scheduler's attribute {RUN_WAIT}"
    start_cycle(commands)
    for name, scheduler in list_schedulers(commands).items():
        was = before.get(name, scheduler).get("scheduling")
        if scheduler.get("scheduling") != was:
            commands.qmgr([f"set sched {name} scheduling = {was}"])
            yield "lacks a way to start a cycle that leaves `scheduling` as it is"


def _lacking_in_hooks(commands: Commands) -> Iterator[str]:
    events = sorted({event for hook in HOOKS.values() for event in hook["event"].split(",")})
    calls = sorted(set(re.findall(r"\b_?ifl\.(\w+)", inspect.getsource(ifl.Connection))))
    modules = {**dict.fromkeys(_COMPILED_MODULES, ()), "pbs_ifl": calls}
    with tempfile.TemporaryDirectory(prefix="nodefilter-") as folder:
        Path(folder, "event").write_text(_EVENT)
        Path(folder, "probe.py").write_text(_PROBE.format(events=events, modules=modules))
        printed = commands.run("pbs_python", "--hook", "-L", folder, "-i", f"{folder}/event", f"{folder}/probe.py")
    yield from (line for line in printed.splitlines() if line.startswith("lacks "))
