"""Giving a test server the resources, queues and vnodes of a site."""

from typing import TYPE_CHECKING, Dict, List, Mapping, Set

from pbs_hooks.server.pbsnodes import AVAILABLE, Nodes, section
from pbs_hooks.server.qmgr import Objects, ServerSettings
from placement.vnodes.definitions import BUILT_IN, infer

from .errors import NotModelled, PbsManagerError
from .names import MGR_CMD_CREATE, MGR_CMD_SET, NODE, QUEUE, RSC, SERVER

if TYPE_CHECKING:
    from .client import PbsServer

# These say who manages the site's server and how it is wired, and a test server must keep its own.
_NOT_COPIED = ("scheduling", "log_events", "managers", "operators", "acl_host", "acl_roots", "flatuid", "mail", "pbs_")
_COPIED_BUILT_IN = ("arch", "host", "mem", "ncpus", "vmem", "vntype")
_UNUSABLE = {"offline", "down", "state-unknown"}


class SiteCopy:
    """Copies a site's vnodes, resources and queues to a test's server.

    `left_out` has each setting that the server would not take, with the reason.
    """

    def __init__(self, server: "PbsServer") -> None:
        self._server = server
        self.left_out: List[str] = []

    def make(self, nodes: Nodes, settings: ServerSettings) -> None:
        resources = {**_guessed_resources(nodes, settings), **settings.resources}
        self._create(RSC, resources)
        of_vnodes = [node["queue"] for node in nodes.values() if "queue" in node]
        self._create(QUEUE, {name: {} for name in [*settings.queues, *of_vnodes]})
        for name, attributes in settings.queues.items():
            self._set_each(QUEUE, name, attributes)
        self._set_each(SERVER, "", {k: v for k, v in settings.server.items() if not k.startswith(_NOT_COPIED)})
        self._add_vnodes(nodes, {name.lower() for name in [*resources, *_COPIED_BUILT_IN]})
        self._server.add_sched_resource(*(name for name, each in resources.items() if "h" in each.get("flag", "")))

    def _create(self, kind: str, objects: Objects) -> None:
        present = {each["id"] for each in self._server.status(kind)}
        for name, attributes in objects.items():
            if name not in present:
                self._manage(MGR_CMD_CREATE, kind, name, attributes)

    def _add_vnodes(self, nodes: Nodes, resources: Set[str]) -> None:
        """Add the site's vnodes to the test's server.

        They all belong to the test's MoMs. A vnode that is down at the site is offline here.
        """
        nodes = {name: node for name, node in nodes.items() if name not in self._server.hostnames}
        has = {name: section(node, AVAILABLE) for name, node in nodes.items()}
        lacking = {key for own in has.values() for key in own if key.lower() not in {*resources, "vnode"}}
        self.left_out += [f"node {AVAILABLE}{key}: not modelled" for key in sorted(lacking)]
        copied = {
            name: {AVAILABLE + key: text for key, text in own.items() if key.lower() in resources}
            for name, own in has.items()
        }
        if copied:
            self._server.add_vnodes(copied)
        for name, node in nodes.items():
            attributes = {key: text for key, text in node.items() if key in ("queue", "comment")}
            if _UNUSABLE.intersection(node.get("state", "").split(",")):
                attributes["state"] = "offline"
            self._set_each(NODE, name, attributes)

    def _set_each(self, kind: str, name: str, attributes: Mapping[str, str]) -> None:
        for key, text in attributes.items():
            self._manage(MGR_CMD_SET, kind, name, {key: text})

    def _manage(self, command: str, kind: str, name: str, attributes: Mapping[str, str]) -> None:
        what = " ".join(filter(None, [kind, name, ",".join(attributes)]))
        try:
            self._server.manager(command, kind, attributes, name)
        except NotModelled:
            self.left_out.append(f"{what}: not modelled")
        except PbsManagerError as error:
            self.left_out.append(f"{what}: {error.msg[0].partition('default: ')[2].strip()}")


def _guessed_resources(nodes: Nodes, settings: ServerSettings) -> Objects:
    """Guess a definition for each resource that vnodes have and nothing defines. Its values decide its type."""
    defined = {name.lower() for name in [*settings.resources, *BUILT_IN]}
    values: Dict[str, Set[str]] = {}
    for node in nodes.values():
        for name, text in section(node, AVAILABLE).items():
            if name.lower() not in defined:
                values.setdefault(name, set()).update([] if text.startswith("@") else [text])
    guesses = {name: infer(name, texts) for name, texts in values.items()}
    return {name: {"type": each.type.value, "flag": "hn" if each.consumable else "h"} for name, each in guesses.items()}
