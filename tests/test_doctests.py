"""The examples in the product's docstrings give what they show."""

import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ("nodefilter", "placement", "pbs_hooks")


def modules_with_examples():
    for package in PACKAGES:
        for path in sorted((ROOT / package).rglob("*.py")):
            if ">>> " in path.read_text(encoding="utf-8"):
                module = path.parent if path.stem == "__init__" else path.with_suffix("")
                yield ".".join(module.relative_to(ROOT).parts)


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_hold(name):
    result = doctest.testmod(importlib.import_module(name))
    assert result.attempted > 0
    assert result.failed == 0
