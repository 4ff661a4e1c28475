"""The dry run says "Yes" only to what PBS takes, and to values that some vnode has."""

import json
import shlex

import pytest

from pbs_hooks.testkit import MGR_CMD_CREATE, RSC, TEST_USER
from tests.conftest import DATA

REFUSED = {
    "-l wallime=1:00:00": "PBS would refuse 'wallime', which is no resource. Did you mean 'walltime'?",
    "-l node_fitler=bigmem": "PBS would refuse 'node_fitler', which is no resource. Did you mean 'node_filter'?",
    "-l select=1:nf_set=s1234567": "nf_set is set by nodefilter. Remove it and give a node_filter.",
    "-l select=4:host!=san001": (
        "chunk 1: 'host!=san001' is not resource=value. To compare, write node_filter=host!=san001"
    ),
    "-l select=1:walltime=10": "PBS would refuse walltime= in a select. Give it job-wide, as -l walltime=10.",
    "-l walltime=1h": "PBS would refuse walltime=1h. Write a time, such as 01:30:00.",
    "-l walltime=1h -l walltime=60": "PBS would refuse walltime=1h. Write a time, such as 01:30:00.",
    "-l soft_walltime=60": "PBS would refuse soft_walltime=, which users may not set. Remove it.",
    "-l select=1:bigmem=yes": "PBS would refuse bigmem=yes. Write true or false.",
    "-l select=1,place=group=ncpus": "PBS would refuse place=group=ncpus, as 'ncpus' is no string resource.",
    "-N run/1": (
        "qsub would refuse the illegal -N value 'run/1'. Write a name of at most 230 letters, digits and _ + . -."
    ),
    "-j o": "qsub would refuse the illegal -j value 'o'. Write oe, eo or n.",
    "-J 1-3 -r n": "qsub would refuse -r n for an array.",
    "-J 1-20000": "PBS would refuse an array of more than 10,000 subjobs (max_array_size).",
    "-W depnd=afterok:1": "PBS would refuse the unknown attribute 'depnd' in -W. Did you mean 'depend'?",
}
DIRECTIVE_ERRORS = {
    "#PBS -l select=1:ncpus=4 # four": "as '#' is no option. Put the comment on a line of its own.",
    "#PBS -A my project": "as 'project' is no option. Put a value with spaces in quotes.",
}


def answer(cli, line):
    status, out, _ = cli("check", "--example", "--", *shlex.split(line))
    return status, out.splitlines()


@pytest.mark.parametrize("line", REFUSED)
def test_what_pbs_refuses(cli, line):
    assert answer(cli, line) == (1, [f"No: {REFUSED[line]}"])


@pytest.mark.parametrize("line", DIRECTIVE_ERRORS)
def test_a_directive_error(cli, tmp_path, line):
    (tmp_path / "job.sh").write_text(f"#!/bin/sh\n{line}\nrun\n")
    wanted = f"No: qsub would refuse '{line}' with a directive error, {DIRECTIVE_ERRORS[line]}"
    assert answer(cli, str(tmp_path / "job.sh")) == (1, [wanted])


@pytest.mark.pbs_live
def test_the_real_qsub_refuses_them_too(site):
    scripts = [site.write(f"{n}.sh", f"#!/bin/sh\n{line}\n").name for n, line in enumerate(DIRECTIVE_ERRORS)]
    lines = [*(f"qsub {line} job.sh" for line in REFUSED), *(f"qsub {script}" for script in scripts)]
    assert [line for line in lines if not site.server.shell(line, TEST_USER).returncode] == []


@pytest.mark.parametrize(
    "value, hint",
    [("^san", "To keep off it, write node_filter=model!=san"), ("bro|has", "Write node_filter=model==bro|has")],
)
def test_another_sites_spelling_is_answered_with_ours(cli, value, hint):
    status, lines = answer(cli, f"-l 'select=1:model={value}'")
    assert (status, lines[1]) == (1, f"No vnode has model '{value}'. {hint}")


def test_a_value_that_the_scheduler_would_not_compare(site, cli):
    assert cli("check", "--", "-l", "select=1:switch=^sw1")[1].splitlines()[0] == (
        "No: no vnode has switch '^sw1'. The scheduler does not check switch, so the job would start anywhere. "
        "To keep off it, write node_filter=switch!=sw1"
    )
    assert cli("check", "--", "-l", "select=1:NCPUS=2")[1].splitlines()[0] == (
        "No: the job would never start, as the scheduler knows 'NCPUS' only as 'ncpus'."
    )


@pytest.mark.pbs_live
def test_the_servers_own_resources_and_lists(site, cli):
    site.server.manager(MGR_CMD_CREATE, RSC, {"type": "long"}, "licences")
    site.queue("closed", acl_user_enable=True, acl_users="nobody")
    site.queue("routed", from_route_only=True)
    answers = {line: cli("check", "--", *line.split())[0] for line in ("-l licences=2", "-l licences=x", "-l other=2")}
    assert list(answers.values()) == [0, 1, 1]
    script = site.write("bad.sh", "#!/bin/sh\n#PBS -l licences=x\n")
    assert "Warning: PBS would drop licences=x without a word" in cli("check", "--", script)[1]
    assert "licences" not in site.resources(site.run("qsub -h bad.sh"))
    assert "is not in its acl_users" in cli("check", "--", "-q", "closed")[1]
    assert "only from a routing queue" in cli("check", "--", "-q", "routed")[1]


def test_without_the_servers_list_only_a_near_miss_is_refused(cli):
    statuses = [
        cli("check", "--nodes", DATA / "pbsnodes-av.txt", "--", "-l", each)[0] for each in ("wallime=9", "lic=9")
    ]
    assert statuses == [1, 0]


def test_json_may_have_lost_leading_zeros(cli, tmp_path):
    nodes = {"n1": {"resources_available": {"ncpus": 1, "rack": 5}}}
    (tmp_path / "nodes.json").write_text(json.dumps({"nodes": nodes}))
    (tmp_path / "server.txt").write_text("create resource rack type=string,flag=h\n")
    warning = "JSON may print a string such as 005 as the number 5, so rack may be misread."
    assert warning in cli("nodes", "--nodes", tmp_path / "nodes.json", "rack==005")[2]
    assert (
        warning
        in cli("nodes", "--nodes", tmp_path / "nodes.json", "--resources", tmp_path / "server.txt", "rack==5")[2]
    )
    assert "warning" not in cli("nodes", "--nodes", tmp_path / "nodes.json", "ncpus==1")[2]


@pytest.mark.parametrize(
    "options, works",
    [
        ("-l select=3:ncpus=24+1:nfilter=bigmem -l place=scatter", "-l 'select=1:nfilter=\"bigmem\"+3:ncpus=24'"),
        ("-l select=1:ncpus=48 -l place=vscatter", "-l place=scatter"),
    ],
)
def test_a_request_that_defeats_first_fit_gets_a_warning_and_one_that_starts(site, cli, options, works):
    status, out, _ = cli("check", "--", *options.split())
    shown = out.partition("This works:\n    ")[2].splitlines()[0]
    assert (status, "Warning: " in out, shlex.split(shown)) == (0, True, shlex.split(works.replace('"', "")))
    assert "Warning" not in cli("check", "--", *options.split(), *shlex.split(shown))[1]
    assert site.vnodes(site.qsub(f"{options} {shown}"))


@pytest.mark.parametrize(
    "text, problem",
    [
        ("host!=san17", "host 'san17'. Did you mean 'san017'?"),
        ("host!=san[2-4]", "host 'san[2-4]'. Did you mean 'san[002-004]'?"),
        ("host!=san[98-101]", "host 'san[98-99]'. Did you mean 'san[098-099]'?"),
        ("model!=Has", "model 'Has'. Did you mean 'has'?"),
        ("not {features==AVX2}", "features 'AVX2'. Did you mean 'avx2'?"),
        ("gpu_model!=V1*", "gpu_model 'V1*'. Did you mean 'v100'?"),
        ("model==bro or model==HAS", "model 'HAS'. Did you mean 'has'?"),
    ],
)
def test_a_value_that_exists_but_for_case_or_zeros_is_refused(cli, text, problem):
    assert answer(cli, f"""-l 'node_filter="{text}"'""") == (
        1,
        [f"No: no vnode has {problem} Case and leading zeros count."],
    )


@pytest.mark.parametrize("text", ["host!=SAN017", "host!=san17|san017", "host!=san[300-320]", "host!=old*"])
def test_other_values_are_accepted(cli, text):
    assert answer(cli, f"-l 'node_filter={text}'")[0] == 0


def test_qsub_refuses_a_typo_and_all_three_commands_mention_a_retired_host(site, cli):
    assert site.refusal("-l node_filter=host!=san01").startswith("no vnode has host 'san01'. Did you mean 'san1'?")
    job = site.qsub("-h -l node_filter=host!=san9")
    printed = [cli("check", "--", "-l", "node_filter=host!=san9"), cli("why", job), cli("show", job)]
    assert all(status == 0 and "Note: no vnode has host 'san9'.\n" in out + error for status, out, error in printed)


@pytest.mark.pbs_live
def test_qsub_takes_a_job_that_depends_on_no_job_and_the_server_deletes_it(site, cli):
    answer = cli("check", "--", "-W", "depend=afterok:99999")[1]
    assert answer.startswith("No: the server would delete the job, as it depends on the unknown job 99999.")
    job = site.qsub("-W depend=afterok:99999")
    site.server.log_match(f"{job};dequeuing from workq")
    assert site.run("qselect") == ""
