"""The examples in the docs. docs/development.md says what is done with each kind of block."""

import doctest
import re
import shlex
import shutil
import textwrap

import attr
import pytest

from pbs_hooks.cli.example import example_nodes, example_settings
from pbs_hooks.config import Config, read_config
from pbs_hooks.testkit import JOB, MGR_CMD_CREATE, MGR_CMD_SET, RSC, SERVER
from placement.request.layout import LAYOUT_KEYS
from tests.conftest import ROOT
from tests.site import SMALL
from tests.terminal import Terminal

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_THE_INSIDE = ("how-it-works.md", "planner.md", "glossary.md", "development.md", "performance.md")
# The blocks that need more than this file has: their page, how they begin, and what runs them.
RUN_ELSEWHERE = [
    ("README.md", "python3 -m venv .venv", ".ci/run"),
    ("README.md", "python3 -m venv /opt", ".ci/run installs it, and install.md has the same commands"),
    ("login-nodes.md", "", ".ci/login-nodes"),
    ("mpi.md", "", "tests/pbs_hooks/mom/test_run.py"),
    ("binding.md", "#!", "tests/pbs_hooks/mom/test_launchers.py"),
    ("binding.md", "mpirun", "tests/pbs_hooks/mom/test_launchers.py"),
    ("binding.md", "pbs_release_nodes", "tests/pbs_hooks/mom/test_several_hosts.py"),
    ("binding.md", "$ nodefilter bind", "tests/pbs_hooks/cli/test_bind.py"),
    ("commands.md", "$ qsub", "tests/pbs_hooks/cli/test_bad_week.py"),
    ("commands.md", "$ pbs_rsub", "tests/pbs_hooks/cli/test_bad_week.py"),
    ("workflows.md", "", "tests/test_workflows.py"),
    ("testkit.md", "pytest --ptl", "tests/pbs_hooks/testkit/test_ptl.py"),
    ("development.md", ".venv/bin/python -m pytest", "it is the live suite itself"),
]
SHOWN_ID = r"R?1\d\d(\[\])?\.server"


@attr.frozen
class Block:
    page: str
    language: str
    text: str

    def __str__(self):
        return f"{self.page}: {self.commands()[0][:60]}"

    def commands(self):
        return [line for line in self.text.splitlines() if not re.match("#( |!)", line)]

    def is_run_elsewhere(self):
        return any(self.page == page and self.text.startswith(start) for page, start, _ in RUN_ELSEWHERE)

    def is_job_script(self):
        return self.language == "sh" and self.text.startswith("#!")

    def is_requests(self):
        return self.language == "sh" and all(line.startswith("qsub ") for line in self.commands())

    def needs_a_server(self):
        is_shell = self.language in ("sh", "shell-session")
        return is_shell and not (self.is_job_script() or self.is_requests() or self.is_run_elsewhere())


BLOCKS = [
    Block(page.name, language, textwrap.dedent(text))
    for page in PAGES
    for _, language, text in re.findall(r"(?ms)^( *)```(\S*)\n(.*?)^\1```", page.read_text(encoding="utf-8"))
]
JOB_SCRIPTS = [block for block in BLOCKS if block.is_job_script()]


def page_text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(language, page=None):
    return [block for block in BLOCKS if block.language == language and page in (None, block.page)]


@pytest.fixture
def only_on_the_stand_in(pytestconfig):
    if pytestconfig.getoption("--pbs-live"):
        pytest.skip("the pages' examples are written for the stand-in's cluster")


def test_no_example_is_left_out():
    assert {block.language for block in BLOCKS} == {"sh", "shell-session", "console", "json", "python", "text"}
    assert {block.page for block in blocks("python")} == {"commands.md", "testkit.md", "workflows.md"}
    hidden = [block for block in blocks("text") if re.search(r"(?m)^(\$ |qsub -|nodefilter [a-z])", block.text)]
    assert [block for block in hidden if not block.is_run_elsewhere()] == []


@pytest.mark.parametrize("line", [line for block in BLOCKS if block.is_requests() for line in block.commands()])
def test_every_qsub_line_can_run(cli, line):
    status, out, _ = cli("check", "--example", "--", *shlex.split(line)[1:])
    assert status == 0, out


@pytest.mark.parametrize("script", JOB_SCRIPTS, ids=str)
def test_every_job_script_can_run(cli, tmp_path, script):
    (tmp_path / "job.sh").write_text(script.text)
    status, out, error = cli("check", "--example", tmp_path / "job.sh")
    assert (status, error) == (0, ""), out


@pytest.mark.parametrize("script", [script for script in JOB_SCRIPTS if not script.is_run_elsewhere()], ids=str)
def test_a_job_script_starts_its_program_once_for_each_rank_or_seed(only_on_the_stand_in, empty, script):
    """The cluster has the example's GPU hosts, and six hosts of each other model."""
    server = empty.server
    for name, definition in example_settings().resources.items():
        if not server.status(RSC, id=name):
            server.manager(MGR_CMD_CREATE, RSC, definition, name)
    some = {name: own for name, own in example_nodes().items() if re.match(r"gpu|...01[0-5]", name)}
    server.add_vnodes({name: {key: own[key] for key in own.keys() - {"state"}} for name, own in some.items()})
    server.manager(MGR_CMD_SET, SERVER, {"job_history_enable": True})
    empty.install(environment={})
    for program in ("model", "train", "ocean", "air"):
        empty.write(program, '#!/bin/sh\necho "$@" >> started\n').chmod(0o755)
    # This machine may have an MPI, which tests/pbs_hooks/mom/ tries.
    empty.write("job.sh", script.text.replace("$NF_RUN", "$NF_RUN --mpi none"))
    empty.wait(empty.qsub(""), job_state="F")
    started = (server.workdir / "started").read_text().splitlines()
    if "--seed" in script.text:
        assert sorted(started) == sorted(f"--seed {seed}" for seed in range(1, 21))
    else:
        chunks = re.findall(r"(?:select=|\+)(\d*)[^+]*?(?:ranks|mpiprocs)=(\d+)", script.text)
        assert len(started) == sum(int(count or 1) * int(ranks) for count, ranks in chunks) > 0


@pytest.mark.parametrize(
    "session", [part for each in blocks("console") for part in each.text.split("$ nodefilter ")[1:]]
)
def test_every_command_prints_what_is_shown(cli, session):
    line, _, shown = session.partition("\n")
    assert "".join(cli(*shlex.split(line))[1:]) == shown


def test_the_first_command_of_the_readme_prints_what_is_shown(cli):
    line, shown = re.search(r"(?s)\.venv/bin/nodefilter (.*?)\n```\n\n```text\n(.*?)```", PAGES[0].read_text()).groups()
    assert cli(*shlex.split(line)) == (0, shown, "")


@pytest.fixture
def readers_site(empty, monkeypatch):
    """The small cluster, with the other resources and the files that the pages name."""
    for name in ("os_version", "gpu_model"):
        empty.server.manager(MGR_CMD_CREATE, RSC, {"type": "string", "flag": "h"}, name)
    of_model = {"san": {"os_version": "7.9"}, "rom": {"gpu_model": "v100"}}
    empty.add({name: {**own, "os_version": "9.4", **of_model.get(own["model"], {})} for name, own in SMALL.items()})
    # pbsnodes can drain only a host that has a MoM of its own.
    empty.server.use_moms(2)
    for host, switch in zip(empty.server.hostnames, ("sw1", "sw7")):
        empty.change(host, ncpus=0, os_version="9.4", switch=switch)
    empty.write("cap.py", blocks("python", "testkit.md")[0].text.split('"""')[1])
    shutil.copytree(str(ROOT / "hook_configs"), str(empty.server.workdir / "hook_configs"))
    monkeypatch.chdir(empty.server.workdir)
    return empty.install()


@pytest.mark.parametrize("page", sorted({block.page for block in BLOCKS if block.needs_a_server()}))
def test_the_commands_of_a_page_run_in_order(only_on_the_stand_in, readers_site, tmp_path_factory, page):
    # The path of a socket has to be short.
    terminal = Terminal(readers_site, tmp_path_factory.mktemp("sh"))
    for block in (block for block in BLOCKS if block.page == page):
        if block.language == "json":
            readers_site.write("site.json", block.text)
        elif block.needs_a_server() and block.language == "sh":
            status, printed = terminal.run(block.text)
            assert status == 0, block.text + printed
        elif block.needs_a_server():
            replay(block.text, terminal, readers_site)


def replay(session, terminal, site):
    """Type each command of a session, and compare what it prints with what is shown. Then delete the session's jobs."""
    real_ids = {}

    def with_real_ids(text):
        return re.sub(SHOWN_ID, lambda shown: real_ids[shown.group()], text)

    for line, _, shown in (part.partition("\n") for part in re.split(r"(?m)^\$ ", session)[1:]):
        printed = terminal.run(with_real_ids(line))[1]
        if re.fullmatch(SHOWN_ID, shown.strip()):
            real_ids[shown.strip()] = printed.strip()
            site.server.sleep(3)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(with_real_ids(shown), printed, flags), f"$ {line}\n{printed}"
    site.server.delete([job["id"] for job in site.server.status(JOB)], wait=True)


KIT_EXAMPLES = [
    (each, name) for each in blocks("python", "testkit.md") for name in re.findall(r"def (test\w+)", each.text)
]


@pytest.mark.parametrize("block, name", KIT_EXAMPLES, ids=[name for _, name in KIT_EXAMPLES])
def test_an_example_of_the_test_kit(pbs_server, block, name):
    module = {}
    exec(block.text, module)  # noqa: S102
    module[name](pbs_server)


def test_every_form_of_the_language_matches_something(cli):
    table = page_text("language.md").split("## Forms")[1].split("\n\n")[1]
    forms = [form for row in table.splitlines() for form in re.findall("`(.*?)`", row.split(" | ", 1)[1])]
    assert len(forms) > 30
    assert [form for form in forms if cli("nodes", "--example", form.replace("\\|", "|"))[0]] == []


def chunks_in_table(page, heading, column):
    rows = page_text(page).split(f"## {heading}\n")[1].split("\n\n")[0].strip().splitlines()[2:]
    return [re.split(r"(?<!\\)\|", row)[column].split("`")[1].replace("\\|", "|") for row in rows]


def test_every_chunk_in_the_tables_of_options_can_run(cli):
    own = chunks_in_table("options.md", "In a chunk of select", 2)
    assert set(LAYOUT_KEYS) <= set(re.findall(r"`(\w+)`", page_text("options.md")))
    translated = [
        chunk for system in ("Slurm", "LSF") for chunk in chunks_in_table("from-slurm.md", f"{system}'s options", 2)
    ]
    assert len(own) > 10 and len(translated) > 10
    assert [chunk for chunk in own + translated if cli("check", "--example", "-l", f"select={chunk}")[0]] == []


def test_the_python_example():
    result = doctest.testfile(str(ROOT / "docs" / "commands.md"), module_relative=False, encoding="utf-8")
    assert result.attempted and not result.failed


def test_the_config_page_has_every_key_and_valid_examples():
    page = page_text("config.md")
    assert all(re.search(rf"`(\w+\.)?{key}[`.]", page) for key in re.findall(r'"(\w+)":', Config().to_json()))
    assert all(read_config(block.text) != Config() for block in blocks("json"))


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in ON_THE_INSIDE], ids=lambda page: page.name)
def test_users_and_admins_need_no_words_of_the_inside(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text(encoding="utf-8"))
    assert re.findall(r"(?i)\b(?:periods?|guard\w*|admission|snapshot|narrowed)\b", prose) == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if anchor else []
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)], target


def test_the_code_that_the_pages_name_is_there():
    named = {path for page in PAGES for path in re.findall(r"`(\w+/[\w./]*)`", page.read_text(encoding="utf-8"))}
    ours = {path for path in named if path.startswith(("pbs_hooks/", "placement/", "nodefilter/", "tests/"))}
    assert len(ours) > 20
    assert [path for path in ours if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []
