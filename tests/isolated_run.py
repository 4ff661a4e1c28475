"""Runs a bundle's hooks with nothing but the standard library: `python -I -S -OO isolated_run.py BUNDLE SCRATCH`."""

import json
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parent.parent))
from pbs_hooks.testkit.objects import Rejected  # noqa: E402
from pbs_hooks.testkit.server import StandIn  # noqa: E402

del sys.path[0]
path_before = list(sys.path)
server = StandIn(Path(sys.argv[2]))
os.chdir(sys.argv[1])
server.qmgr("create resource model type=string,flag=h\n" + Path("install.qmgr").read_text())
server.sched_config.write_text('resources: "ncpus, nf_set"\n')
for model in ("san", "has", "bro"):
    server.add_vnode(model + "1", model=model, ncpus=16, mem="64gb")
server.period()
typed = "select=2:ncpus=16:node_filter=model==bro or model==h*"
job = server.submit({"select": "2:ncpus=16:node_filter=model==bro", "or": "=h*"}, ["-l", typed])
server.period()
refusals = []
for attempt in (lambda: server.run(job, "(san1)+(has1)"), lambda: server.submit({"node_filter": "modle==bro"})):
    try:
        attempt()
    except Rejected as refusal:
        refusals.append(str(refusal).splitlines()[0])
server.cycle()
leaked = [name for name in ("attr", "lark", "sortedcontainers", "nodefilter", "placement") if name in sys.modules]
print(json.dumps([job.vnodes, refusals, leaked, sys.path == path_before, server.log]))
