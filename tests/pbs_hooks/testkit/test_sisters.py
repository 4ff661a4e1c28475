"""Jobs on several MoMs. Every expected value is what OpenPBS gives."""

import re

import pytest

from pbs_hooks.testkit import JOB, MATCH_RE, MGR_CMD_CREATE, MGR_CMD_SET, NODE, RSC, SERVER

from .probes import finished, hook, job

EVENTS = "begin prologue launch preterm epilogue end abort resize"
TRACE = """
event = pbs.REVERSE_HOOK_EVENT[e.type].lower().rpartition("_")[2]
first = j.in_ms_mom()
again = j.run_count > 1
word = f"{event}({j.Exit_status})" if event in ("epilogue", "end") else event
again or pbs.logjobmsg(j.id, f"traced<{word}>")
"""
BIN = 'PATH=$PATH:$(sed -n "s/^PBS_EXEC=//p" ${PBS_CONF_FILE:-/etc/pbs.conf})/bin\n'


@pytest.fixture
def server(pbs_server):
    pbs_server.use_moms(3)
    pbs_server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    return pbs_server


def trace(server, code=""):
    hook(server, ",".join("execjob_" + name for name in EVENTS.split()), TRACE + code)


def traced(server, number):
    """The events of a job's first run on one MoM."""
    lines = server._backend.read_log("mom", server.hostnames[number])
    return " ".join(re.findall("traced<(.*)>", "\n".join(lines)))


def on(server, *numbers, more=""):
    return "+".join(f"1:ncpus=1:vnode={server.hostnames[number]}{more}" for number in numbers)


def output(server):
    """With the number of each host for its name."""
    text = (server.workdir / "out").read_text()
    for number, name in reversed(list(enumerate(server.hostnames))):
        text = re.sub(rf"\b{name}(-leaf)?\b", f"<{number}>", text)
    return text.splitlines()


def test_each_mom_fires_its_own_events(server):
    trace(server)
    shown = finished(server, select=on(server, 1, 0))
    assert traced(server, 1) == "begin prologue launch epilogue(0) end(0)"
    assert traced(server, 0) == "begin prologue preterm epilogue(0) end(0)"
    assert traced(server, 2) == ""
    assert server.log_match(f"{shown['id']};JOIN_JOB as node 1", host=server.hostname)


def test_what_a_sister_sees_and_has(server):
    code = """
    home = pbs.pbs_conf["PBS_HOME"]
    files = sorted(name[len(j.id):] for name in os.listdir(home + "/mom_priv/jobs") if name.endswith((".JB", ".TK")))
    stage = j.in_ms_mom(), j.job_state, j.substate, bool(j.stime), j.Variable_List.get("WHERE")
    say(e.requestor_host, *stage, len(e.vnode_list), files, os.path.exists(home + "/aux/" + j.id))
    j.Variable_List["WHERE"] = j.in_ms_mom()
    """
    hook(server, "execjob_begin", code)
    finished(server, select=on(server, 0, 1))
    assert server.log_match("said<HOST True 0 0 False None 2 ['.TK'] False>", host=server.hostnames[0])
    assert server.log_match("said<HOST False 4 41 True True 2 [] True>", host=server.hostnames[1])


def test_a_task_has_the_environment_and_the_hooks_of_its_own_host(server):
    hook(server, "execjob_begin", "j.Variable_List['BEGUN'] = here")
    hook(server, "execjob_launch", "e.env['LAUNCHED'] = here; e.argv and e.argv.append('more')", "two")
    (server.workdir / "task").write_text("echo $(hostname) $BEGUN $LAUNCHED $PBS_NODENUM $NCPUS $1; exit 3")
    task = f"/bin/sh {server.workdir}/task"
    script = f"""{BIN}cat $PBS_NODEFILE; echo $BEGUN
    pbsdsh -n 2 -- {task}; sleep 0.3
    pbs_tmrsh {server.hostnames[1]} {task}; status=$?; sleep 0.3; echo $status
    pbs_tmrsh nowhere true; echo $?"""
    select = on(server, 0) + f"+1:ncpus=2:mpiprocs=2:vnode={server.hostnames[1]}"
    finished(server, script, select=select)
    task_lines = ["<1> <1> <1> 1 2 more", "pbsdsh: task 0x00000000 exit status 3", "<1> <1> <1> 1 2 more", "3", "255"]
    assert sorted(output(server)) == sorted(["<0>", "<1>", "<1>", "<0>", *task_lines])


def test_pbsdsh_runs_on_every_line_of_the_node_file_and_tells_what_fails(server):
    hook(server, "execjob_launch", "e.argv[-1:] == ['refused'] and e.reject()")
    script = BIN + "pbsdsh -s -- hostname; sleep 0.3; pbsdsh -n 1 -- false; pbsdsh -n 1 -- echo refused; echo $?"
    finished(server, script, select=on(server, 0, 1, 2), Join_Path="oe")
    lines = output(server)
    assert sorted(lines[:3]) == ["<0>", "<1>", "<2>"]
    assert lines[3:] == ["pbsdsh: task 0x00000000 exit status 1", "error 15010 on spawn", "0"]


def test_a_job_takes_its_folder_from_each_host_when_it_leaves(server):
    code = """
    folder = "%s/pbs.%s" % (pbs.pbs_conf["PBS_TMPDIR"], j.id)
    if e.type == pbs.EXECJOB_BEGIN:
        say(j.run_count, j.in_ms_mom(), os.path.exists(folder))
    else:
        j.in_ms_mom() or j.run_count > 1 or e.reject()
    """
    hook(server, "execjob_begin,execjob_prologue", code)
    finished(server, "sleep 2", select=on(server, 0, 1))
    assert server.log_match("said<2 True False>") and server.log_match("said<2 False False>")


@pytest.mark.parametrize(
    "where, wish, status, on_the_first, on_the_sister",
    [
        ("event == 'begin' and not first", "pass", -3, "begin", "begin"),
        ("event == 'begin' and not first", "j.rerun()", -16, "begin", "begin"),
        ("event == 'begin' and not first", "j.delete()", -17, "begin", "begin"),
        ("event == 'prologue' and first", "pass", -16, "begin prologue", "begin abort"),
        ("event == 'prologue' and not first", "pass", -3, "begin prologue launch", "begin prologue abort"),
        ("event == 'launch'", "pass", -17, "begin prologue launch", "begin prologue abort"),
    ],
)
def test_a_rejection_at_the_start_aborts_the_job_on_every_mom(server, where, wish, status, on_the_first, on_the_sister):
    trace(server, f"if {where} and not again: {wish}; e.reject()")
    shown = finished(server, "sleep 2", select=on(server, 0, 1))
    assert sorted(traced(server, 0).split()) == sorted(f"{on_the_first} abort epilogue({status}) end({status})".split())
    assert traced(server, 1) == on_the_sister
    is_requeued = status != -17
    assert shown["run_count"] == str(1 + is_requeued)
    assert server.accounting_match(f";{'R' if is_requeued else 'E'};{shown['id']};.*Exit_status={status}", regexp=True)


def test_a_sisters_epilogue_cannot_fail_the_job(server):
    hook(server, "execjob_epilogue", "j.in_ms_mom() or e.reject()")
    assert finished(server, select=on(server, 0, 1))["Exit_status"] == "0"


def test_a_failure_on_a_sister_takes_only_its_vnodes_offline(server):
    hook(server, "execjob_begin", "j.in_ms_mom() or 1 / 0", fail_action="offline_vnodes")
    server.submit(job(select=on(server, 0, 1)))
    server.expect(NODE, {"state": "offline"}, server.hostnames[1])
    assert server.expect(NODE, {"state": "free"}, server.hostnames[0])


def test_what_hooks_have_used_adds_up_over_the_hosts(server):
    for name, kind in (("number", "long"), ("object", "string"), ("text", "string")):
        server.manager(MGR_CMD_CREATE, RSC, {"type": kind, "flag": "h"}, name)
    code = """
    j.resources_used["number"] = 3
    j.resources_used["object"] = '{"%s": 1}' % j.in_ms_mom()
    j.resources_used["text"] = "x"
    """
    hook(server, "execjob_epilogue", code)
    record = server.accounting_match(f";E;{finished(server, select=on(server, 0, 1))['id']};")
    assert "resources_used.number=6" in record and "resources_used.text" not in record
    assert """resources_used.object='{"False": 1, "True": 1}'""" in record


def test_a_mom_cannot_change_the_vnodes_of_another(server):
    other = server.hostnames[1]
    code = f"e.vnode_list[{other!r}] = v = pbs.vnode({other!r}); v.resources_available['ncpus'] = 7 + (here != v.name)"
    hook(server, "exechost_periodic", code, freq=500)
    server.log_match(f"Not allowed to update vnode '{other}', as it is owned by a different mom")
    assert server.expect(NODE, {"resources_available.ncpus": 7}, other, offset=1)


def test_hosts_are_dealt_to_the_moms_in_turn(server):
    server.add_vnodes({name: {"resources_available.ncpus": 1} for name in ("n0", "n1", "n2", "n3")})
    moms = {each["id"]: each["Mom"] for each in server.status(NODE)}
    assert [moms[f"n{number}"] for number in range(4)] == [moms[server.hostnames[number]] for number in (0, 1, 2, 0)]
    hook(server, "execjob_begin", "say(j.exec_host2)")
    server.submit(job(select="1:vnode=n1+1:vnode=n0"))
    assert server.log_match(f"said<HOST:15002/0+{moms['n0']}:15002/0>", host=server.hostnames[1])


def test_releasing_vnodes_ends_the_job_on_their_mom(server):
    first, second, third = server.hostnames
    trace(server)
    select = on(server, 0) + f"+1:vnode={second}:mem=1gb+" + on(server, 2)
    name = server.expect(JOB, {"substate": 42}, server.submit(job("exec sleep 100", select=select)))["id"]
    assert (
        f"Can't free '{first}' since it's on a primary" in server.shell(f"pbs_release_nodes -j {name} {first}").stderr
    )
    server.shell(f"pbs_release_nodes -j {name} {third}")
    left = {
        "exec_vnode": f"({first}:ncpus=1)+({second}:mem=1048576kb:ncpus=1)",
        "exec_host": f"{first}/0+{second}/0",
        "Resource_List.select": f"1:ncpus=1:vnode={first}+1:mem=1048576kb:ncpus=1:vnode={second}",
        "Resource_List.ncpus": 2,
        "Resource_List.nodect": 2,
    }
    server.expect(JOB, left, name)
    server.log_match("traced<end", host=third)
    server.log_match("traced<resize", host=second)
    assert [traced(server, number) for number in range(3)] == [
        "begin prologue launch",
        "begin prologue resize",
        "begin prologue epilogue(0) end(0)",
    ]
    server.shell(f"pbs_release_nodes -j {name} -a")
    server.expect(JOB, {"exec_vnode": f"({first}:ncpus=1)"}, name)
    server.rerunjob(name)
    assert server.expect(JOB, {"run_count": 2, "Resource_List.select": select, "Resource_List.ncpus": 3}, name)


def test_a_hook_gets_the_process_that_is_attached(server):
    hook(server, "execjob_attach", "open(j.Variable_List['PBS_O_WORKDIR'] + '/pid', 'w').write(f'{here} {e.pid}')")
    attach = f"$(command -v pbs_attach) -j $PBS_JOBID -s /bin/sh {server.workdir}/task"
    (server.workdir / "task").write_text("echo $(hostname) $$")
    finished(server, f"{BIN}pbs_tmrsh {server.hostnames[1]} {attach}; sleep 0.3", select=on(server, 0, 1))
    assert (server.workdir / "out").read_text().strip() == (server.workdir / "pid").read_text()


def test_a_tolerant_job_keeps_the_hosts_that_have_not_failed(server):
    first, second, third = server.hostnames
    code = f"""
if event == "begin" and here == {second!r}:
    e.reject()
if event == "launch":
    too_many = j.release_nodes(keep_select="3:ncpus=1")
    say(list(e.vnode_list_fail), too_many, j.release_nodes(keep_select="2:ncpus=1").exec_vnode)
"""
    trace(server, code)
    shown = finished(
        server, "cat $PBS_NODEFILE; sleep 1", select=on(server, 0, 1, 2), tolerate_node_failures="job_start"
    )
    assert server.log_match(f"said<['{second}'] None (HOST:ncpus=1)+({third}:ncpus=1)>")
    assert (shown["Resource_List.select"], shown["run_count"], output(server)) == ("2:ncpus=1", "1", ["<0>", "<2>"])
    assert traced(server, 0) == "begin prologue launch resize epilogue(0) end(0)"
    assert traced(server, 2) == "begin prologue resize preterm epilogue(0) end(0)"


def test_a_spare_host_is_released_at_the_launch(server):
    trace(server, "event == 'launch' and j.release_nodes(keep_select='2:ncpus=1')")
    name = server.submit(job(select=on(server, 0, 1, 2), tolerate_node_failures="job_start"))
    server.expect(JOB, {"Resource_List.nodect": 2, "exec_host": (MATCH_RE, f"{server.hostnames[1]}/0$")}, name)
    server.log_match("traced<end", host=server.hostnames[2])
    assert traced(server, 2) == "begin prologue epilogue(0) end(0)"
