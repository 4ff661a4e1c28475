"""What expressions give in a queuejob hook. Every expected value is what OpenPBS gives."""

import pytest

from pbs_hooks.testkit import MGR_CMD_CREATE, MGR_CMD_SET, QUEUE, RSC, Job, PbsSubmitError

PROBE = """
import pbs, sys
e = pbs.event()
job, s = e.job, pbs.server()
r = job.Resource_List
try:
    {statement}
    result = repr(({expression}))
except Exception as error:
    result = type(error).__name__
e.reject("<" + result + ">")
"""
ASKED = {"Resource_List.walltime": "1:30", "Resource_List.mem": "1G", "Resource_List.ncpus": 2}


def probe(server, code, **attributes):
    """`code` is an expression, after any statements."""
    statement, _, expression = code.rpartition("; ")
    server.create_import_hook("probe", {"event": "queuejob"}, PROBE.format(**locals()))
    with pytest.raises(PbsSubmitError) as caught:
        server.submit(Job(attrs={**ASKED, **attributes}))
    return str(caught.value)[len("qsub: <") : -1]


@pytest.mark.parametrize(
    "code, result",
    [
        ('pbs.size("1G"), pbs.size(1024)', "(1gb, 1024b)"),
        ('pbs.size("1.5gb")', "TypeError"),
        ("pbs.size(-1)", "TypeError"),
        ('pbs.size("1gb") == pbs.size("1024mb"), pbs.size("1gb") > 1000', "(True, True)"),
        ('pbs.size("1gb") > "1mb", pbs.size("1gb") == "1gb"', "(False, False)"),
        ('pbs.size("1gb") + pbs.size("1mb"), pbs.size("1gb") + pbs.size("1b")', "(1025mb, 1048577kb)"),
        ('pbs.size("1mb") - pbs.size("1gb")', "ArithmeticError"),
        ('pbs.size("1gb") * 2', "TypeError"),
        ('int(pbs.size("1gb"))', "TypeError"),
        ('bool(pbs.size("0b")), pbs.size_to_kbytes(pbs.size("1mb"))', "(True, 1024)"),
        ('pbs.duration("01:00:00"), str(pbs.duration("1:70")), pbs.duration(60) + 1', "(3600, '1:70', 61)"),
        ('pbs.duration("x")', "BadResourceValueError"),
        ('pbs.duration(60) > "00:00:30"', "TypeError"),
        ('pbs.select("2:ncpus=1+3"), pbs.select("1:bogus=2")', "(2:ncpus=1+3, 1:bogus=2)"),
        ('pbs.select("1") == "1", pbs.select("1") == pbs.select("1")', "(False, False)"),
        ('pbs.select("1:ncpus")', "BadResourceValueError"),
        ('pbs.select("1+1").split("+")', "AttributeError"),
        ('pbs.place("bogus")', "BadResourceValueError"),
        ('pbs.hold_types("x")', "BadAttributeValueError"),
        ('r["walltime"], r["ncpus"], r["mem"], r.mem', "(90, 2, 1gb, 1gb)"),
        ('r["select"], r["place"], r["nodect"]', "(None, None, None)"),
        ('r["bogus"]', "AttributeError"),
        ('r["MEM"]', "AttributeError"),
        ('r.get("mem")', "AttributeError"),
        ('"vmem" in r, sorted(r.keys())', "(True, ['mem', 'ncpus', 'walltime'])"),
        ('r["bogus"] = 1; r', "UnsetResourceNameError"),
        ('r["ncpus"] = "2"; r', "BadResourceValueTypeError"),
        ('r["mem"] = "2gb"; r', "BadResourceValueTypeError"),
        ('r["walltime"] = "01:00:00"; r', "BadResourceValueTypeError"),
        ('r["select"] = "1:ncpus=1"; r', "BadResourceValueTypeError"),
        ('r["place"] = "free"; r', "BadResourceValueTypeError"),
        ('r["walltime"] = 100; r["walltime"]', "100"),
        ('r["walltime"] = None; r["walltime"]', "''"),
        ("job.id, job.queue, job.Job_Owner, job.job_state", "('', '', None, None)"),
        ("str(job.Job_Name), str(job.Hold_Types), bool(job.Rerunable)", "('STDIN', 'n', True)"),
        ("job.project, job.interactive, job.Execution_Time", "(None, None, None)"),
        ('job.Variable_List["PBS_O_LOGNAME"], e.requestor, e.hook_name', "('pbsuser', 'pbsuser', 'probe')"),
        ("job.bogus", "AttributeError"),
        ("job.bogus = 1; job", "UnsetAttributeNameError"),
        ("job.job_state = 1; job", "BadAttributeValueError"),
        ('job.Job_Owner = "x"; job', "BadAttributeValueError"),
        ('job.Priority = "5"; job', "BadAttributeValueTypeError"),
        ('job.Hold_Types = "u"; job', "BadAttributeValueTypeError"),
        ("job.Execution_Time = 5; job", "BadAttributeValueError"),
        ('job.queue = "workq"; job', "BadAttributeValueTypeError"),
        ('s.queue("none"), s.vnode("none"), s.job("99")', "(None, None, None)"),
        ("s.default_queue.name, s.default_queue.enabled, s.default_queue.queue_type", "('workq', None, None)"),
        ('s.queue("workq").enabled, s.queue("workq").queue_type', "(1, 1)"),
        ('s.queue("workq").enabled = False; s', "BadAttributeValueError"),
        ('s.default_chunk["ncpus"]', "'1'"),
        ('s.resources_default["ncpus"]', "'1'"),
        (
            'has = next(iter(s.vnodes())).resources_available; has.arch, has["arch"], has.arch',
            "(None, 'linux', 'linux')",
        ),
        ("e.job_o", "EventIncompatibleError"),
        ("e.type == pbs.QUEUEJOB, pbs.RUNJOB, pbs.JOB_STATE_BEGUN, pbs.hook_config_filename", "(True, 16, 7, None)"),
        ("import pytest; 1", "ModuleNotFoundError"),
        ("assert False; __debug__", "False"),
    ],
)
def test_an_expression(pbs_server, code, result):
    assert probe(pbs_server, code) == result


@pytest.mark.parametrize(
    "kind, given, code, result",
    [
        ("boolean", "t", 'str(r["own"]), bool(r["own"])', "('1', True)"),
        ("boolean", "t", 'r["own"] = "True"; r', "BadResourceValueTypeError"),
        ("float", "2.5", 'r["own"] * 2', "5.0"),
        ("string", "x", 'r["own"] = 5; r', "BadResourceValueTypeError"),
        ("string_array", '"a,b"', 'r["own"], "own=\\"a,b\\"" in str(r)', "('a,b', True)"),
    ],
)
def test_a_resource_of_the_site(pbs_server, kind, given, code, result):
    pbs_server.manager(MGR_CMD_CREATE, RSC, {"type": kind}, "own")
    assert probe(pbs_server, code, **{"Resource_List.own": given}) == result


def test_a_queues_resources_are_text_and_a_vnodes_are_typed(pbs_server):
    pbs_server.manager(MGR_CMD_SET, QUEUE, {"resources_max.mem": "9gb", "resources_default.ncpus": 1}, "workq")
    code = 'q = s.queue("workq"); q.resources_max["mem"], q.resources_default["ncpus"]'
    assert probe(pbs_server, code) == "('9gb', '1')"
    assert probe(pbs_server, 'isinstance(next(iter(s.vnodes())).resources_available["mem"], pbs.size)') == "True"


@pytest.mark.parametrize(
    "select, result",
    [
        ('1:x="a b"+2', "('1:x=a b+2', False)"),
        ("1:x=a and b=2", "('1:x=a', True)"),
        ("1:x=n['a']", "('1:x=n[a]', False)"),
    ],
)
def test_qsub_strips_quotes_and_cuts_at_a_space(pbs_server, select, result):
    assert probe(pbs_server, 'str(r["select"]), "and=2" in str(r)', **{"Resource_List.select": select}) == result
