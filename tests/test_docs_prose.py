"""The examples that stand in the docs' sentences and tables, and the output that their `text` blocks show."""

import json
import re
import shlex

import pytest

from nodefilter.values import read_size
from pbs_hooks.cli.parsers import build_parser
from pbs_hooks.mom.hook.chunks import chunks_of
from pbs_hooks.mom.hook.report import report
from pbs_hooks.testkit import MATCH_RE, RESV, Reservation
from placement.request.select import parse_select
from tests.pbs_hooks.mom.jobs import output, program
from tests.site import hosts
from tests.terminal import Terminal
from tests.test_docs import PAGES, blocks, page_text, readers_site  # noqa: F401 (a fixture)

# Each piece of code in the prose, with a page that has it.
SPANS = {
    " ".join(span.split()).replace("\\|", "|"): page.name
    for page in PAGES
    for span in re.findall("`([^`]+)`", re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8")))
}


def spans(pattern):
    found = [span for span in SPANS if re.fullmatch(pattern, span)]
    assert found, pattern
    return found


def rows(page, first_heading):
    """The cells of the table that begins with this heading, each as its list of code spans."""
    table = page_text(page).split(f"| {first_heading} |")[1].split("\n\n")[0].splitlines()[2:]
    cells = (re.split(r"(?<!\\)\|", line)[1:-1] for line in table)
    return [[re.findall("`(.*?)`", cell.replace("\\|", "|")) for cell in row] for row in cells]


NOT_MODELLED = ("qmgr -c 'print node", "pbs_rsub -W", "pbs_ralter -l")
SLIPS = rows("language.md", "Written")
# The pages show these to be refused, or they name what the example cluster lacks.
NO_FILTERS_FOR_THE_EXAMPLE = {
    *(written for row in SLIPS for written in row[0]),
    *("host!=san17", "cpu=='Xeon Gold'", "mem==64gb"),
    *(span for span, page in SPANS.items() if page == "cloud.md"),
}


def test_every_filter_matches_something(cli):
    written = spans(r"(node_filter=)?[{(]?[\w/]+(==|!=|>=|<=|\.(ge|le|eq|ne)\.)[^:]+")
    filters = {span.replace("node_filter=", "") for span in written if span not in NO_FILTERS_FOR_THE_EXAMPLE}
    assert len(filters) > 40
    assert [text for text in filters if cli("nodes", "--example", text)[0]] == []


@pytest.mark.parametrize("wrong, _, right", SLIPS, ids=lambda cell: " ".join(cell))
def test_each_slip_is_refused_with_the_spelling_that_is_shown(cli, wrong, _, right):
    answers = [cli("check", "--example", "-l", f"node_filter={text}") for text in wrong]
    assert all(status for status, _, _ in answers)
    for (_, *printed), text in zip(answers, right):
        assert text in "".join(printed)


def test_every_chunk_and_option_can_run(cli):
    on_other_clusters = {span for span, page in SPANS.items() if page in ("cloud.md", "layouts.md") and ":" in span}
    chunks = [f"-l select={span}" for span in spans(r"(\d+:\w+|ranks)=\S+") if span not in on_other_clusters]
    options = [f"-l select=1 {span}" for span in spans(r"-l \w+=[\w!=:]+")]
    assert len(chunks) > 8 and len(options) > 2
    assert [each for each in chunks + options if cli("check", "--example", *each.split())[0]] == []


def select_on(cli, folder, cores, select):
    """What a select becomes on the idle hosts n1, n2 and so on, which have so many cores."""
    listing = (f"n{n}\n     state = free\n     resources_available.ncpus = {each}\n" for n, each in enumerate(cores, 1))
    (folder / "nodes").write_text("\n".join(listing))
    answer = cli("check", "--json", "--nodes", folder / "nodes", "-l", f"select={select},node_filter=pbs.any")[1]
    return json.loads(answer)["select"]


@pytest.mark.parametrize(
    "select, becomes",
    [
        ("1:mpiprocs=4:ompthreads=2", ["ncpus=8"]),
        ("1:ncpus=8:mpiprocs=4", ["ompthreads=2"]),
        ("2:ncpus=40+ranks=30", ["ncpus=40", "mpiprocs=24", "mpiprocs=6"]),
        ("ranks=64+1:ncpus=64:host=n1", ["mpiprocs=64.*nf_set=", "host=n1"]),
        ("ranks=30+2:ncpus=40", ["mpiprocs=24.*host=n1", "mpiprocs=6.*host=n2", "2:ncpus=40"]),
    ],
)
def test_the_layouts_on_two_hosts_of_64_cores(cli, tmp_path, select, becomes):
    assert select in page_text("layouts.md")
    chunks = select_on(cli, tmp_path, [64, 64], select).split("+")
    assert len(chunks) == len(becomes) and all(map(re.search, becomes, chunks)), chunks


def test_a_range_on_unequal_hosts(cli, tmp_path):
    assert "On idle hosts of 8, 8 and 4 cores, `ranks=4-20` gets 16." in page_text("layouts.md")
    assert select_on(cli, tmp_path, [8, 8, 4], "ranks=4-20").startswith("2:ncpus=8:mpiprocs=8:")


def test_what_a_job_asks_an_autoscaler_for(bare):
    def shapes(select):
        return [(chunk.count, chunk.get("model"), chunk.get("ncpus")) for chunk in parse_select(select)]

    site = bare.install(no_match="queue", autoscaler=True)
    in_words = {
        "ranks=240:model=hb": "1:model=hb:ncpus=1+1:model=hb:ncpus=239",
        "ranks=240:ranks_per_node=60:model=hb": "4:model=hb:ncpus=60",
    }
    for (request,), shown in rows("cloud.md", "Request"):
        waits_as = site.select(site.qsub(f"-l 'select={request}'"))
        assert shapes(waits_as) == shapes(in_words.get(request) or shown[0])


def test_what_cannot_ask_an_autoscaler_keeps_its_tag(bare):
    bare.add(hosts("hb", 7, 16, "32gb"))
    site = bare.install(no_match="queue", autoscaler=True)
    filters = [text for cannot, _ in rows("cloud.md", "This cannot ask for machines") for text in cannot]
    filters = [text for text in filters if re.search("[=!>]=", text)]
    assert len(filters) > 4
    for text in filters:
        assert site.tag(site.qsub(f"-l 'select=99:ncpus=16:node_filter=\"{text}\"'")), text


def test_every_command_that_is_named_exists_with_its_options(capsys):
    for span in spans(r"nodefilter [a-z]+( .*)?"):
        _, command, *words = span.split()
        with pytest.raises(SystemExit, match="^0$"):
            build_parser().parse_args([command, "--help"])
        usage = capsys.readouterr().out
        assert [word for word in words if word.startswith("--") and word not in usage] == [], span


def test_every_whole_command_runs(readers_site, tmp_path_factory):  # noqa: F811
    """Each gets a new job, and a new reservation if it needs one."""
    site = readers_site
    site.add(hosts("has00", 7, 24, "128gb"))
    site.add({f"big{n}": {"ncpus": 16, "bigmem": True} for n in range(4)})
    site.period()
    terminal = Terminal(site, tmp_path_factory.mktemp("sh"))
    lines = spans(r"(nodefilter \w+ .*(\w\.\w+|\d|JOBID|FILE|--all|-run)|qsub job.sh|qmgr -c '.*'|pbsnodes -av)")
    lines += spans(r"(qalter|pbs_rsub|pbs_ralter) .*(JOBID|RESVID)")
    if not site.is_live:
        lines = [line for line in lines if not line.startswith(NOT_MODELLED)]
    assert len(lines) > 12
    for line in lines:
        job = site.qsub("-h -l select=1:ncpus=4:node_filter=ncpus.ge.16,walltime=60")
        typed = line.replace("JOBID", job).replace("FILE", "site.json")
        if "RESVID" in line:
            typed = typed.replace("RESVID", reserve(site))
        status, printed = terminal.run(typed)
        assert status == 0, f"{line}\n{printed}"


def reserve(site):
    times = {"reserve_start": 2_200_000_000, "reserve_end": 2_200_003_600}
    name = site.server.submit(Reservation(attrs={"Resource_List.select": "3:ncpus=16:node_filter=model!=san", **times}))
    return site.server.expect(RESV, {"reserve_state": (MATCH_RE, "CONFIRMED")}, name)["id"]


def test_every_launch_starts_its_programs(bare):
    site = bare.install(environment={})
    for name in ("model", "member", "agent", "ocean", "air"):
        program(site, name, f"echo {name}")
    launches = spans(r"\$NF_RUN .*\./\w+( &)?")
    script = "".join(f"{line.replace('$NF_RUN', '$NF_RUN --mpi none')}\nwait\necho\n" for line in launches)
    printed = output(site, "-l select=ranks=3:part=ocean+ranks=2:part=air", script)
    started = [sorted(set(each.split())) for each in printed.split("\n\n")[:-1]]
    assert started == [sorted(re.findall(r"\./(\w+)", line)) for line in launches]


def test_the_story_of_a_job(site):
    site.fill("bro1", "bro2", "bro3")
    site.period()
    (shown,) = blocks("text", "monitoring.md")
    job = site.qsub("-l " + shlex.quote(re.search(r"compiled (\S+)", shown.text).group(1)))
    site.vnodes(job)
    site.period()
    assert {line.partition(": ")[2] for line in shown.text.splitlines()} <= set(site.trail(job))


def test_the_usage_report():
    placed = ("has007/0*8+has007/1*8", "(has007:ncpus=8)+(has007:ncpus=8)")
    chunks = chunks_of("2:ncpus=8:mem=32gb", *placed, lambda size: read_size(size) // 1024)
    asked = {"nf_request": "v=1&select=2:ncpus=8:mem=32gb:node_filter=model!=san", "walltime": "02:00:00"}
    used = {"cput": "00:58:40", "mem": "2202010kb", "walltime": "00:59:02"}
    assert report("4711.pbs", chunks, asked, used) == "\n" + blocks("text", "policies.md")[0].text


@pytest.mark.pbs_live
def test_the_comment_of_a_job_that_waits(site):
    site.fill("has1", "has2", "has3", "bro1", "bro2", "bro3")
    job = site.qsub("-l select=1:ncpus=16:node_filter=model==bro.or.model==has")
    shown = blocks("text", "waiting.md")[0].text
    site.wait(job, comment=(MATCH_RE, "^" + shown.partition(" = ")[2].partition(" (")[0]))
