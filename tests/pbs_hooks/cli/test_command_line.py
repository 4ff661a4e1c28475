"""The command as a tool on a login node: its help, its arguments, and what reaches the terminal."""

import io
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from pbs_hooks.cli import main
from pbs_hooks.cli.examples import EXAMPLES
from pbs_hooks.cli.parsers import build_parser
from tests.conftest import ROOT

LINES = [line for examples in EXAMPLES.values() for _, line in examples]


def arguments_in(line):
    """Of the call of nodefilter in a line for a shell."""
    return shlex.split(line[line.index("nodefilter ") :].partition(" | ")[0].partition(" > ")[0].rstrip(')"'))[1:]


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_help_has_an_example(name, capsys):
    with pytest.raises(SystemExit):
        main(["--help"] if name == "nodefilter" else [name, "--help"])
    assert f"\n  {EXAMPLES[name][0][1]}\n" in capsys.readouterr().out


@pytest.mark.parametrize("line", LINES)
def test_each_example_parses_and_those_that_need_no_server_run(cli, line):
    options = build_parser().parse_args(arguments_in(line))
    assert options.command in line
    if "--example" in line:
        assert cli(*arguments_in(line))[0] == 0


def test_help_loads_none_of_the_commands():
    script = (
        "import atexit, sys; from pbs_hooks.cli import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(['check', '--help'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=str(ROOT), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    packages = {name.partition(".")[0] for name in done.stderr.decode().split()}
    assert "pbs_hooks" in packages and packages.isdisjoint({"nodefilter", "placement", "attr", "lark"})


@pytest.mark.parametrize(
    "line, arguments",
    [
        ("--example -l select=2 -q workq job.sh", "-l select=2 -q workq job.sh"),
        ("-lselect=2 --nodes - --json job.sh", "-lselect=2 job.sh"),
        ("--nodes=file -l select=2 -- /bin/true --now", "-l select=2 -- /bin/true --now"),
        ("--example -- -h -l select=2 -- /bin/true", "-h -l select=2 -- /bin/true"),
    ],
)
def test_check_needs_no_dashes_before_the_arguments_of_qsub(line, arguments):
    options = build_parser().parse_args(["check", *line.split()])
    assert (options.arguments, options.now) == (arguments.split(), False)


@pytest.mark.parametrize(
    "line, status, text",
    [("-h", 0, "examples:"), ("-h -l select=2", 2, "-h may be qsub's hold"), ("--exmple -V", 2, "arguments: --exmple")],
)
def test_what_is_ambiguous_or_unknown_in_check(line, status, text, capsys):
    with pytest.raises(SystemExit) as exit_:
        main(["check", *line.split()])
    assert (exit_.value.code, text in "".join(capsys.readouterr())) == (status, True)


@pytest.mark.parametrize(
    "typed, offered", [("c", "check classes completion config"), ("why --w", "--without"), ("nodes --nodes s", "saved")]
)
def test_bash_completes_commands_options_and_files(cli, tmp_path, typed, offered):
    (tmp_path / "saved").touch()
    (tmp_path / "completion").write_text(cli("completion", "bash")[1])
    script = (
        f"source completion; COMP_WORDS=(nodefilter {typed}); COMP_CWORD={len(typed.split())}; "
        "_shtab_nodefilter; echo ${COMPREPLY[@]}"
    )
    words = subprocess.check_output(["bash", "-c", script], cwd=str(tmp_path), stderr=subprocess.DEVNULL).split()
    assert sorted(words) == offered.encode().split()


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh_can_read_its_script(cli):
    script = cli("completion", "zsh")[1]
    assert script.startswith("#compdef nodefilter\n") and "--without" in script
    subprocess.run(["zsh", "-n"], input=script.encode(), check=True)


def test_each_filter_in_the_man_page_of_the_language_matches_something(cli):
    page = (ROOT / "docs" / "node_filter.7").read_text().replace("\\-", "-")
    filters = re.findall(r"\.TP\n\.B (.*)", page)
    assert len(filters) > 10
    assert [text for text in filters if cli("nodes", "--example", text)[0]] == []


def test_no_escape_character_reaches_the_terminal(cli, tmp_path):
    (tmp_path / "nodes").write_text("n1\n resources_available.ncpus = 1\n resources_available.model = a\x1b[2J\x9b\n")
    (tmp_path / "config").write_text(json.dumps({"access": {"users": ["\x1b[2J"]}, "\x1b[31m": 1}))
    source = ["--nodes", tmp_path / "nodes"]
    for arguments in (
        ["classes", *source],
        ["check", *source, "-l", "select=1:node_filter=model==pbs.same"],
        ["check", *source, "--config", tmp_path / "config"],
        ["check", *source, "-A", "\x1b[2J", "-N", "\x1b[2J"],
        ["check", "--nodes", "\x1b[2J"],
    ):
        printed = "".join(cli(*arguments)[1:])
        assert "?" in printed and printed.replace("\n", "").isprintable()


def test_show_prints_no_escape_character_of_an_account(site, cli):
    job = site.qsub("-h -A 'a\x1b[2J'")
    assert "\x1b" not in "".join(cli("show", job)[1:])


def test_check_says_that_it_ignores_the_lines_of_slurm(cli, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#SBATCH -N 2\n")
    assert "has #SBATCH lines, which qsub and check ignore." in cli("check", "--example", tmp_path / "job.sh")[2]


def test_a_letter_that_the_locale_lacks_becomes_a_question_mark(tmp_path, monkeypatch):
    """Under LANG=C, Python 3.6 has such a standard output."""
    (tmp_path / "hook.py").write_text('import pbs\npbs.event().reject("caf\\xe9")\n')
    output = io.TextIOWrapper(io.BytesIO(), encoding="ascii", errors="surrogateescape")
    monkeypatch.setattr("sys.stdout", output)
    assert main(["try", str(tmp_path / "hook.py"), "--event", "queuejob"]) == 1
    assert output.buffer.getvalue().startswith(b"Rejected: caf?\n")


def test_ctrl_c_ends_a_command_without_a_traceback():
    script = (
        "import os, signal, sys; from pbs_hooks.cli import main, report; "
        "signal.signal(signal.SIGINT, signal.default_int_handler); "
        "report.lines_of = lambda *_: os.kill(os.getpid(), signal.SIGINT) or signal.pause(); "
        "sys.exit(main(['report', '-']))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=str(ROOT), stderr=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
