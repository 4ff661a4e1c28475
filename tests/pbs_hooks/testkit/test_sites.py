"""`load_site`."""

from pbs_hooks.testkit import JOB, NODE, RSC

from .probes import job

SETTINGS = """
create resource model
set resource model type = string
set resource model flag = h
create queue long
set queue long queue_type = Execution
set queue long resources_max.walltime = 10:00:00
set queue long resources_max.bogus = 1
set queue long enabled = True
set queue long started = True
set server default_queue = long
set server scheduling = False
"""
NODES = """
n1
     state = down
     resources_available.ncpus = 8
     resources_available.model = bro

n2
     state = free
     resources_available.ncpus = 8
     resources_available.model = san

n3
     state = job-busy
     resources_available.ncpus = 8
     resources_available.model = bro
     resources_available.ghz = 2.4
"""


def test_a_job_runs_in_the_sites_queue_and_on_its_vnodes(pbs_server):
    left_out = pbs_server.load_site(NODES, SETTINGS)
    assert left_out == ["queue long resources_max.bogus: Unknown resource resources_max.bogus"]
    pbs_server.expect(NODE, {"state": "offline"}, "n1")
    pbs_server.expect(RSC, {"type": "float", "flag": "h"}, "ghz")
    wanted = {"queue": "long", "Resource_List.walltime": "10:00:00", "exec_vnode": "(n3:ncpus=1)"}
    assert pbs_server.expect(JOB, wanted, pbs_server.submit(job(select="1:model=bro")))
