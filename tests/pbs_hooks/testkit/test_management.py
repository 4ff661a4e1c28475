"""The management event, and managers. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import JOB, MGR_CMD_SET, QUEUE, SERVER, TEST_USER1

from .probes import held, hook

TELLS = """
m = e.management
given = [each.tup() for each in m.attribs if not each.name.endswith("-file")]
say(e.requestor, m, m.reply_code, pbs.REVERSE_BRP_CHOICES[m.reply_choice], m.reply_text, given)
e.reject()
"""
HEARD = {
    "create queue q2 queue_type=e,enabled=true": "MGR_CMD_CREATE:MGR_OBJ_QUEUE:q2 0 BRP_CHOICE_NULL None "
    "[('enabled', None, 'true', 0, 0, []), ('queue_type', None, 'e', 0, 0, [])]",
    "create queue q2": "MGR_CMD_CREATE:MGR_OBJ_QUEUE:q2 15025 BRP_CHOICE_Text Queue already exists []",
    "set queue q2 resources_max.ncpus+=2": "MGR_CMD_SET:MGR_OBJ_QUEUE:q2 0 BRP_CHOICE_NULL None "
    "[('resources_max', 'ncpus', '2', 2, 0, [])]",
    "unset queue q2 resources_max.ncpus": "MGR_CMD_UNSET:MGR_OBJ_QUEUE:q2 0 BRP_CHOICE_NULL None "
    "[('resources_max', 'ncpus', '', 1, 0, [])]",
    "delete queue q2": "MGR_CMD_DELETE:MGR_OBJ_QUEUE:q2 0 BRP_CHOICE_NULL None []",
    'set server comment="a b"': "MGR_CMD_SET:MGR_OBJ_SERVER: 0 BRP_CHOICE_NULL None "
    "[('comment', None, 'a b', 0, 0, [])]",
    "create resource own": "MGR_CMD_CREATE:MGR_OBJ_RSC:own 0 BRP_CHOICE_NULL None []",
    "set hook one alarm=0": "MGR_CMD_SET:MGR_OBJ_HOOK:one 15136 BRP_CHOICE_Text "
    "set_hook_alarm: alarm value '0' of a hook must be > 0 [('alarm', None, '0', 0, 0, [])]",
    "import hook one application/x-python default hook-one.py": "MGR_CMD_IMPORT:MGR_OBJ_HOOK:one 0 "
    "BRP_CHOICE_NULL None "
    "[('content-encoding', None, 'default', 0, 0, []), ('content-type', None, 'application/x-python', 0, 0, [])]",
}


def test_a_hook_hears_of_each_request_afterwards_and_cannot_refuse_it(pbs_server):
    hook(pbs_server, "management", TELLS)
    for line, heard in HEARD.items():
        pbs_server.shell(f"qmgr -c '{line}'", "root")
        pbs_server.log_match(f"said<root {heard}>", max_attempts=4)
    pbs_server.shell("qmgr -c 'set server comment=mine'")
    pbs_server.log_match("said<pbsuser MGR_CMD_SET:MGR_OBJ_SERVER: 15007 BRP_CHOICE_Text Unauthorized Request")
    pbs_server.expect(SERVER, {"comment": "a b"}, max_attempts=1)
    pbs_server.log_match("MGR_CMD_LIST", existence=False)


def test_the_request_is_read_only_and_prints_itself(pbs_server):
    code = """
    m = e.management
    refusals = attempt("m.cmd = 1; 1"), attempt("m.attribs[0].value = ''; 1")
    say(*refusals, m.attribs[0], pbs.MGR_OBJ_LAST, pbs.MGR_CMD_NONE)
    """
    hook(pbs_server, "management", code)
    pbs_server.manager(MGR_CMD_SET, SERVER, {"comment": "x"})
    printed = "name=comment:resource=None:value=x:op=0:flags=0:sisters=[]"
    assert pbs_server.log_match(f"said<BadAttributeValueError BadAttributeValueError {printed} 12 -1>", max_attempts=4)


@pytest.mark.parametrize("is_manager", [False, True])
def test_a_manager_may_do_what_root_may_except_to_hooks(pbs_server, is_manager):
    pbs_server.manager(MGR_CMD_SET, SERVER, {"managers": f"{TEST_USER1}@*" if is_manager else "nobody@*"})
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"resources_max.walltime": 60}, "workq")
    name = pbs_server.submit(held())
    for line in (f"qhold -h s {name}", f"qalter -l walltime=90 {name}", "qmgr -c 'set server comment=x'"):
        assert (pbs_server.shell(line, TEST_USER1).returncode == 0) == is_manager, line
    assert "unauthorized to access hooks" in pbs_server.shell("qmgr -c 'create hook one'", TEST_USER1).stderr
    assert pbs_server.expect(JOB, {"Hold_Types": "su" if is_manager else "u"}, name, max_attempts=1)
