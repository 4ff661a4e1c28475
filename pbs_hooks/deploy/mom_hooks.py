"""The hooks for execution hosts: which of them a config asks for, and their script."""

import functools
import pkgutil
from typing import Dict

import attr

from pbs_hooks.config import Config, Confinement
from placement.request.layout import LAYOUT_KEYS

from .script import OUR_PACKAGES, all_sources, build_script

BEGIN_HOOK = "nodefilter_begin"
LAUNCH_HOOK = "nodefilter_launch"
REPORT_HOOK = "nodefilter_report"
MOM_HOOKS = (BEGIN_HOOK, LAUNCH_HOOK, REPORT_HOOK)
# PBS's cgroups hook has order 100, and must come first.
_USUAL = {"alarm": "30", "order": "200"}
_ON_MOMS = (
    "pbs_hooks/mom/",
    "pbs_hooks/hook/importer.py",
    "nodefilter/errors.py",
    "nodefilter/values.py",
    "placement/binding/",
    "placement/request/exec_vnode.py",
    "placement/request/select_text.py",
    "placement/vnodes/folding.py",
)
_PACKAGES_ON_MOMS = (*OUR_PACKAGES, "placement/request", "placement/vnodes")


def wanted_mom_hooks(config: Config) -> Dict[str, Dict[str, str]]:
    """Each with its attributes."""
    hooks = {}
    if config.environment.enabled or config.confinement.enabled:
        hooks[BEGIN_HOOK] = {"event": "execjob_begin", **_USUAL}
    if config.confinement.enabled:
        hooks[LAUNCH_HOOK] = {"event": "execjob_launch,execjob_attach", **_USUAL}
    if config.report.enabled:
        hooks[REPORT_HOOK] = {"event": "execjob_epilogue", "user": "pbsuser", **_USUAL}
    return hooks


def wrapper_script() -> str:
    """The text of $NF_BIND."""
    return (pkgutil.get_data("pbs_hooks.mom", "bind.sh") or b"").decode()


def mom_script(config: Config) -> str:
    return _script(config.environment.enabled, config.confinement)


@functools.lru_cache(maxsize=None)
def _script(environment: bool, confinement: Confinement) -> str:
    """The packages are empty here, as their own `__init__` would load the parser."""
    sources = {name: text for name, text in all_sources() if name.startswith(_ON_MOMS)}
    sources.update({f"{name}/__init__.py": "" for name in _PACKAGES_ON_MOMS})
    config = {"environment": environment, "confinement": attr.asdict(confinement), "layout_keys": LAYOUT_KEYS}
    config["wrapper"] = wrapper_script()
    return build_script("pbs_hooks/mom/hook/script_top.py", sources, [], f", {config!r}")
