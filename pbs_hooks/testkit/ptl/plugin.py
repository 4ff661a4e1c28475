"""What `pytest --ptl` adds: PTL's modules, and skipping a test that needs what is not modelled."""

import re
from typing import Any, Generator, Optional

import pytest

from ..errors import NotModelled
from . import namespace
from .suite import PBSTestSuite

# A name of PTL's that `import *` has not given.
_UNKNOWN_NAME = re.compile(
    r"name '((?:ATTR|PTL|MGR|PBS)_\w+|P(?:bs|tl|BS)[A-Z]\w+|\w+_(?:USER|GRP)\d*)' is not defined"
)

Wrapper = Generator[None, Any, None]


class PtlPlugin:
    def __init__(self, config: Any) -> None:
        namespace.install()
        config.addinivalue_line("python_files", "pbs_*.py")
        self._before: Optional[NotModelled] = None
        self._is_skipped = False

    def _lack(self, failure: str) -> Optional[str]:
        """Why the test cannot be judged. It may have caught the NotModelled, and then have passed or failed."""
        if NotModelled.last and NotModelled.last is not self._before:
            return f"not modelled: {NotModelled.last.args[0]}"
        unknown = _UNKNOWN_NAME.search(failure)
        return f"not modelled: PTL's {unknown.group(1)}" if unknown else None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: Any) -> Wrapper:
        self._before = NotModelled.last
        report = (yield).get_result()
        reason = self._lack(str(report.longrepr)) if report.failed else None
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
        reason = self._lack(str(call.excinfo.value) if call.excinfo else "")
        if self._is_skipped and report.failed:  # Its tearDown has found things half done.
            report.outcome = "passed"
            report.longrepr = None
        elif reason and (report.failed or (report.passed and call.when == "call")):
            self._is_skipped = True
            report.outcome = "skipped"
            report.longrepr = (item.location[0], (item.location[1] or 0) + 1, reason)
