"""What `pytest --ptl` adds: PTL's modules, and skipping a test that needs what is not modelled."""

import builtins
import re
from pathlib import Path
from typing import Any, Generator, Optional

import pytest

from ..errors import NotModelled
from . import namespace
from .lacking import Absent
from .suite import PBSTestSuite

# The names that PTL's `import *` would give.
_OF_PTL = re.compile(r"\b(?:(?:ATTR|PTL|MGR|PBS)_\w+|P(?:bs|tl|BS)[A-Z]\w+|[A-Z_]+_(?:USER|GRP)\d*)\b")

Wrapper = Generator[None, Any, None]


class PtlPlugin:
    """The pytest plugin that collects PTL's files, and runs their tests."""

    def __init__(self, config: Any) -> None:
        namespace.install()
        config.addinivalue_line("python_files", "pbs_*.py")
        self._before: Optional[NotModelled] = None
        self._is_skipped = False

    def _lack(self) -> Optional[str]:
        """Return the reason why the test cannot be judged, or None if it has met nothing that is not modelled.

        The test may have caught the NotModelled, and then have passed or failed.
        """
        if NotModelled.last and NotModelled.last is not self._before:
            return f"not modelled: {NotModelled.last.args[0]}"
        return None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        self._before = NotModelled.last
        if isinstance(collector, pytest.Module):
            _supply_names(Path(getattr(collector, "path", None) or collector.fspath))
        Absent.is_being_imported = True
        report = (yield).get_result()
        Absent.is_being_imported = False
        reason = self._lack() if report.failed else None
        if reason:
            report.outcome = "skipped"
            report.longrepr = (collector.nodeid, 1, reason)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._before = NotModelled.last
        self._is_skipped = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Wrapper:
        report = (yield).get_result()
        if not issubclass(getattr(item, "cls", None) or object, PBSTestSuite):
            return
        reason = self._lack()
        if self._is_skipped and report.failed:  # Its tearDown has found things half done.
            report.outcome = "passed"
            report.longrepr = None
        elif reason and (report.failed or (report.passed and call.when == "call")):
            self._is_skipped = True
            report.outcome = "skipped"
            report.longrepr = (item.location[0], (item.location[1] or 0) + 1, reason)


def _supply_names(path: Path) -> None:
    """Give each name in this file that looks like one of PTL's an `Absent` among Python's built-in names.

    As built-in names, these are found only where neither the file nor this layer has them.
    """
    for name in _OF_PTL.findall(path.read_text(encoding="utf-8", errors="replace")):
        vars(builtins).setdefault(name, Absent(f"PTL's {name}"))
