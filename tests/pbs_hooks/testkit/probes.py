"""What the conformance tests share."""

import textwrap

from pbs_hooks.testkit import JOB, MGR_CMD_SET, SERVER, Job
from pbs_hooks.testkit.standin.accounts import group_of

GROUP = group_of("pbsuser")
OPEN = {"queue_type": "execution", "enabled": True, "started": True}
PREAMBLE = """
import os, pbs, re, subprocess, sys, time
e = pbs.event()
j = getattr(e, "job", None)
here = pbs.get_local_nodename()
def say(*values):
    pbs.logmsg(pbs.LOG_DEBUG, "said<%s>" % re.sub(here + r"(?![0-9])", "HOST", " ".join(map(str, values))))
def attempt(code):
    try:
        *statements, expression = code.split("; ")
        exec("; ".join(statements), globals())
        return repr(eval(expression, globals()))
    except Exception as error:
        return type(error).__name__
"""


def hook(server, event, code, name="one", **attributes):
    server.create_import_hook(name, {"event": event, **attributes}, PREAMBLE + textwrap.dedent(code))


def said(server):
    """What a hook first gave to `say`, with HOST for the name of the host."""
    return server.log_match("said<").partition("said<")[2][:-1]


def job(script=None, user="pbsuser", **attributes):
    """A name in lower case is a resource's, unless it is one of these."""
    plain = ("queue", "project", "group_list", "array_indices_submitted", "depend", "umask", "tolerate_node_failures")
    request = Job(
        user, {k if k in plain or not k.islower() else f"Resource_List.{k}": v for k, v in attributes.items()}
    )
    if script:
        request.create_script(script + "\n")
    return request


def held(**attributes):
    return job(Hold_Types="u", **attributes)


def finished(server, script="sleep 1", **attributes):
    """The attributes of a job that has come to its end. Its output is in the file `out`."""
    server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    return server.expect(JOB, {"job_state": "F"}, server.submit(job(script, Output_Path="out", **attributes)))
