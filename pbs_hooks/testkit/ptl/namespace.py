"""The modules that PTL's tests import. All have the same names, as PTL's own import each other's with `*`."""

import importlib
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any, Dict, Optional

from ..names import words
from . import constants, daemons, errors, files, logs, requests, server, suite
from .lacking import Absent

# Tests rely on getting these through `import *`.
_STANDARD = words(
    "calendar collections copy datetime grp json logging os platform pwd random re socket string subprocess sys "
    "tempfile textwrap threading time traceback unittest"
)
_ABSENT = words(
    "BatchUtils PBSLogAnalyzer PBSInitServices ProcUtils ProcMonitor CliUtils Comm Queue Hook Resource "
    "PbsTypeSize PbsTypeDuration PbsTypeSelect PbsTypeExecVnode PbsTypeExecHost PbsTypeVariableList ResourceResv "
    "PbsAttribute InteractiveJob PtlConfig PTL_CLI PTL_API api_to_cli"
)
_PLATFORMS = ("skipOnCray", "skipOnShasta", "skipOnCpuSet", "runOnlyOnLinux", "checkMomBashVersion")


def _names() -> Dict[str, Any]:
    return {
        **{name: importlib.import_module(name) for name in _STANDARD},
        **{name: Absent(f"PTL's {name}") for name in _ABSENT},
        **{name: value for name, value in vars(constants).items() if name.isupper() and isinstance(value, str)},
        **constants.OTHERS,
        **requests.USERS,
        **{error.__name__: error for error in errors.REFUSALS.values()},
        **{name: value for name, value in vars(errors).items() if name.startswith("Ptl")},
        **dict.fromkeys(_PLATFORMS, suite.unchanged),
        **dict.fromkeys(("tags", "timeout"), suite.ignored),
        "testparams": suite.parameters,
        **{
            each.__name__: each
            for each in (
                suite.PBSTestSuite,
                suite.TestFunctional,
                suite.skip,
                suite.checkModule,
                suite.requirements,
                suite.generate_hook_body_from_func,
                requests.Job,
                requests.Reservation,
                requests.PbsUser,
                files.DshUtils,
                logs.PBSLogUtils,
                server.Server,
                daemons.MoM,
                daemons.Scheduler,
            )
        },
    }


class _Module(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "pytest")) or name.lower() in ("setup", "teardown", "setupmodule", "teardownmodule"):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}")


class Finder:
    """Gives the modules in `names`, and any that is inside one of `packages`."""

    def __init__(self, names: str = "", packages: str = "") -> None:
        self._names = words(names)
        self._packages = words(packages)

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        is_ours = name in self._names or name.partition(".")[0] in self._packages
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> types.ModuleType:
        # Inside `tests`, a name that is not there may still be a real module.
        return types.ModuleType(spec.name) if spec.name == "tests" else _Module(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        if module.__name__ != "tests":
            vars(module).update(_names())


def install() -> None:
    """Make `import ptl` give our modules, even if a PTL is installed.

    `tests.functional` is ours only if the tests come without their own.
    """
    first: Any = Finder(packages="ptl")
    last: Any = Finder(names="tests tests.functional")
    sys.meta_path[:] = [first, *sys.meta_path, last]
