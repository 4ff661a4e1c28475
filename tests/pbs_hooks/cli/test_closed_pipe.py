"""The exit status is the answer, also when nobody reads the output."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT

MAIN = "import sys; from pbs_hooks.cli import main; sys.exit(main())"


@pytest.mark.parametrize("buffering", ["-u", "-B"])
@pytest.mark.parametrize("select, status", [("1:ncpus=1", 0), ("1:ncpus=999", 1)])
def test_the_status_survives_a_reader_that_has_gone(select, status, buffering):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, buffering, "-c", MAIN, "check", "--example", "--", "-l", f"select={select}"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, cwd=str(ROOT))
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


@pytest.mark.parametrize("buffering", ["", "1"])
@pytest.mark.parametrize("option", ["--help", "--version"])
def test_the_help_and_the_version_need_no_reader(option, buffering):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-c", MAIN, option]
    environment = dict(os.environ, PYTHONUNBUFFERED=buffering)
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, cwd=str(ROOT), env=environment)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
