"""The hooks for execution hosts: which of them a config asks for, and their script."""

import functools
import pkgutil
from typing import Dict

import attr

from pbs_hooks.config import Config, Confinement
from placement.request.gpu_keys import GPU_KEYS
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
    "pbs_hooks/codec.py",
    "pbs_hooks/hook/importer.py",
    "nodefilter/errors.py",
    "nodefilter/values.py",
    "placement/binding/",
    "placement/request/exec_vnode.py",
    "placement/request/select_text.py",
    "placement/vnodes/folding.py",
)
# This one stands at the top of the script, and not among the modules that the script carries.
_TOP = "pbs_hooks/mom/hook/script_top.py"
_PACKAGES_ON_MOMS = (*OUR_PACKAGES, "placement/request", "placement/vnodes")


def wanted_mom_hooks(config: Config) -> Dict[str, Dict[str, str]]:
    """Each with its attributes."""
    hooks = {}
    if config.environment.enabled or config.confinement.enabled:
        hooks[BEGIN_HOOK] = {"event": "execjob_begin,execjob_resize,execjob_preresume", **_USUAL}
    if config.confinement.enabled:
        hooks[LAUNCH_HOOK] = {"event": "execjob_launch,execjob_attach", **_USUAL}
    if config.report.enabled:
        hooks[REPORT_HOOK] = {"event": "execjob_epilogue", "user": "pbsuser", **_USUAL}
    return hooks


def wrapper_script() -> str:
    """The text of $NF_BIND."""
    return (pkgutil.get_data("pbs_hooks.mom", "bind.sh") or b"").decode()


def mom_script(config: Config) -> str:
    """Give the script of the hooks on the execution hosts."""
    return _script(config.environment.enabled, config.confinement)


@functools.lru_cache(maxsize=None)
def _script(environment: bool, confinement: Confinement) -> str:
    config = {
        "environment": environment,
        "confinement": attr.asdict(confinement),
        "layout_keys": LAYOUT_KEYS,
        "gpu_keys": GPU_KEYS,
    }
    return build_script(_TOP, sources_on_moms(), [], f", {config!r}")


def sources_on_moms() -> Dict[str, str]:
    """Give the text of each file that the script for execution hosts carries."""
    sources = {name: text for name, text in all_sources() if name.startswith(_ON_MOMS) and name != _TOP}
    # The packages are empty here, as their own `__init__` would load the parser.
    sources.update({f"{name}/__init__.py": "" for name in _PACKAGES_ON_MOMS})
    sources["typing/__init__.py"] = sources.pop("pbs_hooks/mom/light_typing.py")
    sources["pbs_hooks/mom/bind.sh"] = wrapper_script()
    return sources
