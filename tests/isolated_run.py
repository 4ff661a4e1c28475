"""Runs a bundle's hooks as PBS does: `python -I -S -OO isolated_run.py FOLDER LIBRARIES`.

The kit takes its own libraries from LIBRARIES, and shows the hooks nothing but the standard library.
"""

import json
import os
import sys
from pathlib import Path

sys.dont_write_bytecode = True
sys.path += [str(Path(__file__).parent.parent), sys.argv[2]]
from pbs_hooks.testkit import JOB, PbsServer  # noqa: E402
from pbs_hooks.testkit.standin import stand_in  # noqa: E402

NEIGHBOUR = """
import pbs, sys
names = [name for name in ("attr", "lark", "sortedcontainers", "nodefilter", "placement") if name in sys.modules]
pbs.event().reject("%s %s" % (names, any("nodefilter" in each for each in sys.path)))
"""

os.chdir(os.path.join(sys.argv[1], "bundle"))
with stand_in(Path(sys.argv[1])) as backend:
    server = PbsServer(backend)
    script = Path("install.qmgr").read_text().replace(" default ", f" default {os.getcwd()}/")
    backend.run(["qmgr"], "root", "create resource model type=string,flag=h\nset server scheduling=false\n" + script)
    server.add_sched_resource("nf_set")
    has = {"resources_available.ncpus": 16, "resources_available.mem": "64gb"}
    server.add_vnodes({model + "1": {**has, "resources_available.model": model} for model in ("san", "has", "bro")})
    server.sleep(4)
    job = server.shell('qsub -l select=2:ncpus=16:node_filter="model==bro or model==h*" -- sleep 99').stdout.strip()
    server.expect(JOB, {"job_state": "Q"}, job)
    attempts = [f"qrun -H '(san1)+(has1)' {job}", "qsub -l node_filter=modle==bro -- sleep 99"]
    refusals = [server.shell(line, "root").stderr.splitlines()[0] for line in attempts]
    server.shell("qmgr -c 'set server scheduling=true'", "root")
    vnodes = [part[1:5] for part in server.expect(JOB, {"job_state": "R"}, job)["exec_vnode"].split("+")]
    server.create_import_hook("neighbour", {"event": "queuejob", "order": 2}, NEIGHBOUR)
    print(json.dumps([vnodes, refusals, server.shell("qsub -- sleep 99").stderr.strip().partition(": ")[2]]))
