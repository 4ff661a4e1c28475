"""An exclusion that would exclude nothing is refused, and hints lead to what was meant."""

import pytest

from pbs_hooks.testkit import TEST_USER

NOTHING = "so that keeps the job off nothing."


def check(cli, *resources):
    status, out, _ = cli("check", "--example", "--", *(word for each in resources for word in ("-l", each)))
    return status, out.splitlines()


@pytest.mark.parametrize(
    "name, value, spelling",
    [
        ("host", "san001-san010", "san[001-010]"),
        ("host", "san001-010", "san[001-010]"),
        ("host", "san010..001", "san[001-010]"),
        ("host", "san001+san002", "san001|san002"),
        ("host", "sna001", "san001"),
        ("host", "sna[001-010]", "san[001-010]"),
        ("host", "san00", "san00*"),
        ("host", "san", "san*"),
        ("host", "hsa*", "has*"),
        ("model", "san+ivy", "san|ivy"),
        ("model", "san-ivy", "san|ivy"),
        ("model", "sandybridge", "san"),
        ("model", "ivi", "ivy"),
        ("gpu_model", "a100", "a100*"),
    ],
)
def test_an_excluded_value_that_is_a_slip_is_refused_with_a_spelling_that_works(cli, name, value, spelling):
    status, lines = check(cli, f"node_filter={name}!={value}")
    assert (status, lines) == (1, [f"No: no vnode has {name} '{value}', {NOTHING} Write {name}!={spelling}"])
    assert check(cli, f"node_filter={name}!={spelling}")[0] == 0
    assert "958 of 958" not in cli("nodes", "--example", f"{name}!={spelling}")[1]


@pytest.mark.parametrize("text", ["not.gpu_model==a100", "gpu_model!=v100|a100", "bigmem.or.gpu_model!=a100"])
def test_an_exclusion_is_found_wherever_it_stands(cli, text):
    assert check(cli, f"node_filter={text}")[1][0].endswith("Write gpu_model!=a100*")


def test_two_names_with_dots_between_them_exclude_their_whole_range(cli):
    assert cli("nodes", "--example", "host!=san001..san010")[1] == cli("nodes", "--example", "host!=san[001-010]")[1]


def test_a_variable_in_a_directive_is_refused(cli, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#PBS -l node_filter=host!=$BAD\n")
    assert cli("check", "--example", "--", tmp_path / "job.sh")[:2] == (
        1,
        f"No: no vnode has host '$bad', {NOTHING} A #PBS line does not expand variables. "
        "Write the names, or give the filter on qsub's command line.\n",
    )


@pytest.mark.parametrize(
    "text",
    [
        "host!=san999",
        "host!=san[300-320]",
        "host!=wes001",
        "host!=old*",
        "model!=wes",
        "model!=nehalem",
        "gpu_model!=p100",
        "gpu_model!=a100-20g",
        "os_version!=6.5",
        "model==bro|broadwell",
    ],
)
def test_what_has_been_retired_stays_accepted(cli, text):
    assert check(cli, f"node_filter={text}")[0] == 0


@pytest.mark.parametrize(
    "text, spelling",
    [
        ("gpu_model!=a100", "gpu_model!=a100*"),
        ("vnode!=n2", "vnode!=n2[0]"),
        ("gpu_model!=a10", ""),
        ("host!=n1", ""),
    ],
)
def test_a_value_that_begins_others_is_not_retired_unless_their_number_goes_on(cli, tmp_path, text, spelling):
    vnodes = {"n10": ("n10", "a40"), "n11": ("n11", "a100-40g"), "n2[0]": ("n2", "a100-80g")}
    record = "{}\n" + "".join(f"     resources_available.{name} = {{}}\n" for name in ("host", "gpu_model", "ncpus"))
    (tmp_path / "nodes").write_text("\n".join(record.format(name, *values, 4) for name, values in vnodes.items()))
    status, out, _ = cli("check", "--nodes", tmp_path / "nodes", "--", "-l", f"node_filter={text}")
    assert (status, out.splitlines()[0].partition(f"{NOTHING} Write ")[2]) == (int(bool(spelling)), spelling)


@pytest.mark.core
def test_qsub_refuses_a_slip_unless_the_site_queues_all_and_a_queued_job_keeps_it(bare):
    slip = "-l node_filter=host!=san1-san3"
    job = bare.install(no_match="queue").qsub(f"-h {slip}")
    site = bare.install()
    assert site.refusal(slip) == f"no vnode has host 'san1-san3', {NOTHING} Write host!=san[1-3]"
    site.run(f"qalter -l select=2:ncpus=1 {job}")
    site.run(f"qrls {job}")
    assert len(site.vnodes(job)) == 2


def test_a_user_is_not_refused_for_a_value_in_an_alias_of_the_sites(cli, tmp_path):
    (tmp_path / "site.json").write_text('{"aliases": {"modern": "model!=sandy"}}')
    assert cli("check", "--example", "--config", tmp_path / "site.json", "--", "-l", "node_filter=modern")[0] == 0


def test_undoing_a_pattern_that_matches_nothing_takes_back_nothing(site, cli, monkeypatch):
    if site.is_live:
        pytest.skip("the command would run as root, who has no jobs")
    monkeypatch.setattr("getpass.getuser", lambda: TEST_USER)
    job = site.qsub("-h")
    assert cli("exclude", "has1", "san2")[:2] == (0, f"{job} keeps off has1 san2.\n")
    assert cli("exclude", "--undo", "hsa*") == (2, "", "nodefilter: no vnode has host 'hsa*'. No job was changed.\n")
    assert cli("exclude", "--undo", "")[0] == 2
    site.qmgr("delete node has1")
    assert cli("exclude", "--undo", "has*")[:2] == (0, f"{job} keeps off san2.\n")


@pytest.mark.parametrize(
    "resource, hint",
    [
        ("select=1:mem_per_cpu=2gb", "Did you mean 'mem_per_core'?"),
        ("select=1:mem-per-cpu=2gb", "Did you mean 'mem_per_core'?"),
        ("select=ntasks=8", "Did you mean 'ranks'?"),
        ("select=ranks=8:ptile=2", "Did you mean 'ranks_per_node'?"),
        ("select=ranks=8:cpus_per_task=2", "Did you mean 'ompthreads'?"),
        ("node_filter=mem_per_cpu.ge.2gb", "Did you mean 'mem_per_core'?"),
        ("mem_per_cpu=2gb", "Did you mean 'mem_per_core'? It goes in a chunk, as in select=mem_per_core=..."),
        ("node_filter=gpu_model==a100", "No vnode has gpu_model 'a100'. Write node_filter=gpu_model==a100*"),
        ("node_filter=gpu_model==h100", "No vnode has gpu_model 'h100'. There are: a100-40g, a100-80g, v100."),
        ("node_filter=avx2", "'avx2' is a value of features, not a resource. Write features==avx2"),
    ],
)
def test_a_hint_leads_to_what_was_meant(cli, resource, hint):
    status, lines = check(cli, resource)
    assert status == 1 and any(line.endswith(hint) for line in lines), lines


@pytest.mark.parametrize(
    "value",
    [
        *(f"san001.x.org{sign}san002.x.org" for sign in ("+", "-", "/", ".", "..", ":")),
        *("san001.x.org+san[002-004].x.org", "san001.x.org-san002", "san001.san002"),
    ],
)
def test_full_names_that_are_joined_by_another_sign_are_refused(cli, value):
    assert check(cli, f"node_filter=bigmem.or.host!={value}") == (
        1,
        [
            f"No: '{value}' names only san001, as all after its first dot is taken for a domain. "
            "Join several names with |, or write a range as in n[01-10]."
        ],
    )


@pytest.mark.parametrize("value", ["san001.x.org|san002.x.org", "san001.ib0.de-nbi.de", "san001..san002", "san001.x."])
def test_real_domains_and_ranges_are_not_taken_for_joined_names(cli, value):
    assert check(cli, f"node_filter=host!={value}")[0] == 0
