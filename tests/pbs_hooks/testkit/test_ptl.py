"""`pytest --ptl`, on tests in PTL's style. With `--pbs-live` they run on the real server."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.server

PASSING = """
from tests.functional import *
from ptl.utils.pbs_logutils import PBSLogUtils


def greet(word):
    import pbs
    pbs.logmsg(pbs.LOG_DEBUG, "%s from %s" % (word, pbs.event().hook_name))


@tags("hooks")
class Suite(TestFunctional):
    def setUp(self):
        TestFunctional.setUp(self)
        cores = {"resources_available.ncpus": 2}
        self.assertEqual(self.server.manager(MGR_CMD_SET, NODE, cores, self.mom.shortname), 0)

    def hook(self, event, word="hello", **more):
        body = generate_hook_body_from_func(greet, word)
        self.assertIs(self.server.create_import_hook("h", dict(more, event=event), body), True)

    @timeout(60)
    def test_hooks(self):
        self.assertTrue(self.server.create_hook("h", {"event": ["runjob", "queuejob"]}))
        self.assertFalse(self.server.create_hook("h", {"event": "runjob"}))
        self.server.manager(MGR_CMD_SET, HOOK, {"event": (DECR, "runjob"), ATTR_enable: False}, "h")
        self.assertIs(self.server.expect(HOOK, {"event": "queuejob", "enabled": "False"}, id="h"), True)
        with self.assertRaises(PbsManagerError) as caught:
            self.server.manager(MGR_CMD_SET, HOOK, {"alarm": 5}, "h", runas=TEST_USER)
        self.assertIn("unauthorized to access hooks data", caught.exception.msg[0])

    @skipOnCpuSet
    def test_logs(self):
        self.hook("queuejob,execjob_begin")
        name = self.server.submit(Job(TEST_USER))
        for daemon in (self.server, self.mom):
            number, line = daemon.log_match("hello from h$", regexp=True)
            self.assertTrue(number and line.endswith(";hello from h"))
        self.server.accounting_match("S;" + name)
        self.server.tracejob_match("Job Run at request", id=name)
        self.server.log_match("hello from", starttime=time.time() + 2, existence=False, max_attempts=2)
        with self.assertRaises(PtlLogMatchError):
            self.server.log_match("hello from nobody", max_attempts=2)

    def test_expecting(self):
        array = self.server.submit(Job(TEST_USER, {ATTR_J: "1-3", ATTR_l: "walltime=90", ATTR_l + ".mem": "1mb"}))
        self.server.expect(JOB, {"job_state=R": 2, "job_state=Q": (GE, 1)}, count=True, id=array, extend="t")
        self.server.expect(JOB, {"Resource_List.walltime": 90, "Resource_List.mem": (LT, "2000kb")}, id=array)
        self.server.expect(JOB, {ATTR_state: "H", ATTR_queue: "workq"}, attrop=PTL_OR, id=array)
        self.assertEqual(self.server.counter(JOB, {ATTR_state: "R"}, extend="t"), {"job_state=R": 2})
        with self.assertRaises(PtlExpectError):
            self.server.expect(JOB, {ATTR_state: "H"}, id=array, max_attempts=2)
        self.server.delete(array, wait=True)
        self.assertRaises(PbsStatusError, self.server.status, JOB, id=array)

    def test_a_script_and_a_sleep(self):
        folder = self.du.create_temp_dir(asuser=TEST_USER)
        job = Job(TEST_USER, {ATTR_o: "out"})
        job.create_script(["#!/bin/sh", "echo $PBS_O_WORKDIR"])
        name = self.server.submit(job, submit_dir=folder)
        self.server.expect(JOB, "queue", op=UNSET, id=name)
        self.assertEqual(self.du.cat(filename=os.path.join(folder, "out"))["out"], [folder])
        self.hook("periodic", freq=1)
        time.sleep(4)
        self.server.log_match("hello from h", max_attempts=1)

    def test_daemons(self):
        self.hook("exechost_startup")
        self.mom.signal("-HUP")
        self.mom.log_match("hello from h")
        self.server.stop()
        self.assertRaises(PbsSubmitError, self.server.submit, Job(TEST_USER))
        self.server.start()
        self.server.manager(MGR_CMD_SET, SERVER, {ATTR_nodefailrq: 1})
        name = self.server.submit(Job(TEST_USER, {ATTR_l + ".select": "1:vnode=" + self.mom.shortname}))
        self.server.expect(JOB, {ATTR_substate: 42}, id=name)
        self.mom.stop("-KILL")
        self.server.expect(NODE, {"state": (MATCH, "down")}, id=self.mom.shortname)
        self.server.expect(JOB, {ATTR_state: "Q"}, id=name)

    @requirements(num_moms=2)
    def test_two_moms(self):
        first, sister = self.moms.values()
        self.hook("execjob_begin")
        before = time.time()
        self.server.submit(Job(TEST_USER, {ATTR_l + ".select": "1:vnode=" + sister.shortname}))
        _, line = sister.log_match("hello from h")
        self.assertGreater(PBSLogUtils().convert_date_time(line.split(";")[0]), before)
        first.log_match("hello from h", existence=False, max_attempts=1)

    def test_reservations(self):
        self.server.manager(MGR_CMD_SET, SERVER, {"log_events": 1023})
        name, start, end = self.server.submit_resv(600, 60)
        self.assertEqual(self.server.alter_a_reservation(name, start, end, 30, alter_e=True), (start, end + 30))
        self.server.expect(RESV, {"reserve_duration": 90}, id=name)
"""
OTHERS = """
from tests.functional import *
from ptl.utils.pbs_speed import measured


class Suite(TestFunctional):
    analyzer = PBSLogAnalyzer(ATTR_license_min)

    def tearDown(self):
        self.assertEqual(self.server.status(JOB), [])

    def test_an_event(self):
        self.server.submit(Job())
        self.server.create_hook("h", {"event": "modifyvnode"})

    def test_a_method_even_if_caught(self):
        try:
            self.server.qterm()
        except Exception:
            pass

    def test_a_name(self):
        self.server.manager(MGR_CMD_SET, SERVER, {ATTR_cred_renew_tool: "x"})

    def test_a_line_of_pbs(self):
        self.server.log_match("Type 21 request received", existence=False)

    def test_a_command_of_the_host(self):
        self.du.run_cmd(cmd=["touch", "touched"], sudo=True)

    @requirements(num_servers=2)
    def test_two_servers(self):
        self.fail()

    def test_what_the_class_has_made(self):
        self.analyzer.analyze_logs()

    @measured("quickly")
    def test_a_decorator(self):
        self.fail()

    def test_a_real_failure(self):
        self.server.create_import_hook("h", {"event": "queuejob"}, "import pbs; pbs.logmsg(pbs.LOG_DEBUG, 'mine')")
        self.server.log_match("mine")
"""


def run(folder, text, *options):
    (folder / "pbs_suite.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "--ptl", "-rsf", "-p", "no:cacheprovider", *options, "."]
    return subprocess.run(command, cwd=str(folder), stdout=subprocess.PIPE).stdout.decode()


def test_tests_pass_as_they_are(tmp_path, pytestconfig):
    live = ["--pbs-live", "--pbs-rsh", pytestconfig.getoption("--pbs-rsh")]
    output = run(tmp_path, PASSING, *live * pytestconfig.getoption("--pbs-live"))
    assert "= 7 passed in " in output or ("needs a server with" in output and "= 6 passed, 1 sk" in output), output


def test_what_is_lacking_skips_with_a_reason_and_a_failure_stays_one(tmp_path):
    output = run(tmp_path, OTHERS)
    assert sorted(re.findall(r"SKIPPED .*?: (.*)", output)) == [
        "needs num_servers=2",
        "not modelled: PTL's ATTR_cred_renew_tool",
        "not modelled: PTL's PBSLogAnalyzer",
        "not modelled: PTL's Server.qterm",
        "not modelled: ptl.utils.pbs_speed.measured",
        "not modelled: running touch on the host of a test server",
        "not modelled: the event modifyvnode",
        "not modelled: whether PBS itself logs 'Type 21 request received', which is in none of the test's hooks",
    ]
    assert "= 1 failed, 8 skipped in " in output and "FAILED pbs_suite.py::Suite::test_a_real_failure" in output
    assert not (tmp_path / "touched").exists()


def test_tests_may_come_in_a_package_of_their_own(tmp_path):
    package = tmp_path / "tests" / "functional"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("")
    own = "from ptl.utils.pbs_testsuite import *\nclass TestFunctional(PBSTestSuite):\n    own = 'workq'\n"
    (package / "__init__.py").write_text(own)
    test = "class Suite(TestFunctional):\n    def test(self):\n        self.server.expect(QUEUE, 'started', self.own)\n"
    assert "= 1 passed in " in run(package, "from tests.functional import *\n" + test)
