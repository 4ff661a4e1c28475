"""The examples in the docs."""

import doctest
import re
import shlex

import pytest

from pbs_hooks.config import Config, read_config
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())]


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in block.splitlines() if line.startswith("qsub ")]
)
def test_every_qsub_line_can_run(cli, line):
    status, out, _ = cli("check", "--example", "--", *shlex.split(line)[1:])
    assert status == 0, out


@pytest.mark.parametrize("session", [part for block in blocks("console") for part in block.split("$ nodefilter ")[1:]])
def test_every_command_prints_what_is_shown(cli, session):
    line, _, shown = session.partition("\n")
    assert "".join(cli(*shlex.split(line))[1:]) == shown


def test_the_first_command_of_the_readme_prints_what_is_shown(cli):
    line, shown = re.search(r"(?s)\.venv/bin/nodefilter (.*?)\n```\n\n```text\n(.*?)```", PAGES[0].read_text()).groups()
    assert cli(*shlex.split(line)) == (0, shown, "")


def test_every_form_of_the_language_matches_something(cli):
    table = (ROOT / "docs" / "language.md").read_text().split("## Forms")[1].split("\n\n")[1]
    forms = [form for row in table.splitlines() for form in re.findall("`(.*?)`", row.split(" | ", 1)[1])]
    assert len(forms) > 30
    assert [form for form in forms if cli("nodes", "--example", form.replace("\\|", "|"))[0]] == []


def test_the_python_example():
    result = doctest.testfile(str(ROOT / "docs" / "commands.md"), module_relative=False)
    assert result.attempted and not result.failed


def test_the_config_page_has_every_key_and_valid_examples():
    page = (ROOT / "docs" / "config.md").read_text()
    assert all(re.search(rf"`(\w+\.)?{key}[`.]", page) for key in re.findall(r'"(\w+)":', Config().to_json()))
    assert all(read_config(block) != Config() for block in blocks("json"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+\.md)#?([\w-]*)\)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text())
        assert anchor in ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]
