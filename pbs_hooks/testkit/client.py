"""The object behind the `pbs_server` fixture. It speaks to either back end through PBS's commands alone."""

import functools
import json
import re
import unittest
from pathlib import Path
from typing import Any, Callable, Dict, Iterable, Iterator, List, Mapping, Optional, Sequence, Type, Union

import attr

from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qmgr import Objects, ServerSettings, read_listing, read_server
from pbs_hooks.server.qstat import read_status
from pbs_hooks.server.sched_config import with_resource
from pbs_hooks.server.schedulers import sched_configs

from .backend import ACCOUNTING, MOM, Backend, Context, Result
from .errors import PbsAlterError, PbsError, PbsManagerError, PbsRunError, PbsSubmitError
from .expectation import EQ, differences
from .installing import install_nodefilter
from .names import (
    HOOK,
    JOB,
    MGR_CMD_CREATE,
    MGR_CMD_DELETE,
    MGR_CMD_SET,
    MGR_CMD_UNSET,
    NODE,
    RESV,
    ROOT_USER,
    SCHED,
    SERVER,
    TEST_USER,
)
from .requests import Job, Reservation, options, reservation_line
from .sites import SiteCopy

Attributes = Mapping[str, object]
# Gives a vnode its attributes, from its name, the number of all, its own number and the attributes of all.
Customizer = Callable[[str, int, int, Dict[str, object]], Attributes]
Names = Union[str, Iterable[str]]

_ATTEMPTS = 240
_INTERVAL = 0.25
_LOG_LINES = 20
_OF_HOOKS = re.compile(r";pbs_python;|Python script|;Hook;(?!.*(at request of|hook-related file|queued for deletion))")
_HOST = "resources_available.host"
NO_RESOURCES = {"resources_available.ncpus": 0, "resources_available.mem": 0}


def _listed(names: Names) -> List[str]:
    return [names] if isinstance(names, str) else list(names)


def assignments(attributes: Attributes) -> str:
    """Write attributes as qmgr takes them, as in `a=1,b=2`."""
    return ",".join(f"{key}={_qmgr_value(str(value))}" for key, value in attributes.items())


def _qmgr_value(text: str) -> str:
    return f"'{text}'" if '"' in text else f'"{text}"'


def numbered_vnodes(
    name: str, attributes: Attributes, count: int, per_host: int, customize: Optional[Customizer]
) -> Dict[str, Attributes]:
    """Give the attributes of `name[0]` and on, with `per_host` vnodes on each host."""
    vnodes = {}
    for number in range(count):
        vnode = f"{name}[{number}]"
        own = {_HOST: f"{name}-{number // per_host}", **attributes}
        vnodes[vnode] = customize(vnode, count, number, own) if customize else own
    return vnodes


def as_text(vnodes: Mapping[str, Attributes]) -> Dict[str, Dict[str, str]]:
    """Return these vnodes with every value as text. Each vnode is a host of its own unless it names one."""
    return {name: {key: str(value) for key, value in {_HOST: name, **own}.items()} for name, own in vnodes.items()}


@attr.frozen
class _Sought:
    """A line that a log must have, or without `existence` must not."""

    text: str
    is_regexp: bool
    existence: bool

    def first(self, lines: Iterable[str]) -> Optional[str]:
        return next(filter(re.compile(self.text if self.is_regexp else re.escape(self.text)).search, lines), None)

    def faults(self, lines: Iterable[str]) -> List[str]:
        found = self.first(lines)
        if self.existence:
            return [] if found else [f"wanted a line with {self.text!r}, got none"]
        return [f"wanted no line with {self.text!r}, got {found!r}"] if found else []


class PbsServer:
    """A test's server, with PTL's names for what the test can do with it."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.hostname: str = backend.hostname
        self.hostnames: Sequence[str] = backend.hostnames
        self.home: Path = backend.home
        self.workdir: Path = backend.workdir

    def _run(
        self,
        error: Type[PbsError],
        argv: Sequence[str],
        user: str = ROOT_USER,
        given: str = "",
        variables: Optional[Mapping[str, str]] = None,
    ) -> str:
        done = self._backend.run(argv, user, given, Context(None, variables or {}))
        if done.returncode:
            raise error(done.stderr.strip(), done.returncode)
        return done.stdout.strip()

    def shell(self, line: str, runas: str = TEST_USER) -> Result:
        """Run one PBS command exactly as typed in bash, in `workdir`, and return its exit status and output."""
        return self._backend.shell(line, runas)

    def sleep(self, seconds: float) -> None:
        """Let this many seconds pass on the server.

        On the stand-in this moves the clock, and takes no time unless a job's script is really running.
        """
        self._backend.sleep(seconds)

    def manager(self, cmd: str, obj_type: str, attrib: Union[Attributes, Names] = (), id: Optional[str] = None) -> None:
        """Run one qmgr command as root, on the object `id`. Raise PbsManagerError if it is refused.

        `attrib` has the values to set, or with MGR_CMD_UNSET the names to unset.
        """
        what = (
            assignments(attrib) if isinstance(attrib, Mapping) and cmd != MGR_CMD_UNSET else ",".join(_listed(attrib))
        )
        name = id or ("default" if obj_type == SCHED else "")
        self._run(PbsManagerError, ["qmgr", "-c", " ".join(filter(None, [cmd, obj_type, name, what]))])

    def create_import_hook(
        self, name: str, attrs: Optional[Attributes] = None, body: str = "", overwrite: bool = True
    ) -> None:
        """Create a hook with the attributes `attrs`, and import `body` as its script.

        With `overwrite`, a hook that already has this name is deleted first.
        """
        if overwrite and self.status(HOOK, id=name):
            self.manager(MGR_CMD_DELETE, HOOK, id=name)
        self.manager(MGR_CMD_CREATE, HOOK, attrs or {}, name)
        self._import(name, "application/x-python", body, ".py")

    def import_hook_config(self, hook_name: str, hook_conf: object, hook_type: Optional[str] = None) -> None:
        """Import the config file of a hook.

        `hook_conf` is text, or data to be written as JSON. `hook_type` is PTL's, and changes nothing.
        """
        is_text = isinstance(hook_conf, str)
        text = str(hook_conf) if is_text else json.dumps(hook_conf)
        self._import(hook_name, "application/x-config", text, ".txt" if is_text else ".json")

    def _import(self, name: str, content_type: str, text: str, suffix: str) -> None:
        path = self.workdir / f"hook-{name}{suffix}"
        path.write_text(text, encoding="utf-8")
        self._run(PbsManagerError, ["qmgr", "-c", f"import hook {name} {content_type} default {path}"])

    def create_vnodes(
        self,
        name: str = "vnode",
        attrib: Optional[Attributes] = None,
        num: int = 1,
        *,
        vnodes_per_host: int = 1,
        attrfunc: Optional[Customizer] = None,
    ) -> List[str]:
        """Add `num` vnodes called `name[0]` and on, in hosts called `name-0` and on, and return their names.

        `attrfunc` may give each vnode its own attributes.
        """
        vnodes = numbered_vnodes(name, attrib or {}, num, vnodes_per_host, attrfunc)
        self.add_vnodes(vnodes)
        return list(vnodes)

    def add_vnodes(self, vnodes: Mapping[str, Attributes]) -> None:
        """Add vnodes to the server, given the attributes of each by its name.

        Each vnode is a host of its own unless it names one. The MoMs' own vnodes are left with no cores or memory.
        """
        for name in self.hostnames:
            self.manager(MGR_CMD_SET, NODE, NO_RESOURCES, name)
        self._backend.declare(as_text(vnodes))

    def load_site(self, nodes: str = "", settings: str = "") -> List[str]:
        """Copy a site's vnodes, resources and queues to this server, and return the settings that had to be left out.

        `nodes` is the output of `pbsnodes -av`, and `settings` that of qmgr's `print server`.
        """
        copy = SiteCopy(self)
        copy.make(read_nodes(nodes) if nodes else {}, read_server(settings) if settings else ServerSettings())
        return copy.left_out

    def install_nodefilter(self, config: Optional[Attributes] = None) -> None:
        """Install nodefilter as `nodefilter install` would. `config` is the site's config, as data for JSON."""
        install_nodefilter(self._backend, config or {})

    def use_moms(self, number: int) -> None:
        """Make sure that the server has at least `number` MoMs.

        The stand-in adds those that it lacks. On a real server with fewer, the test is skipped.
        """
        if not self._backend.use_moms(number):
            raise unittest.SkipTest(f"needs a server with {number} MoMs")

    def fake_command(self, name: str, script: str) -> Path:
        """Give the MoMs' hooks a shell script as the command `name`, and return the path at which they find it.

        `name` may be an absolute path.
        """
        if "/" in name and not name.startswith("/"):
            raise ValueError(f"{name!r} is no name for a command. Give one without a slash, or an absolute path.")
        return self._backend.fake(name, script if script.startswith("#!") else "#!/bin/sh\n" + script)

    def restart_mom(self) -> None:
        """Restart every MoM. Running jobs go on."""
        self._backend.restart_mom()

    def stop_mom(self, host: Optional[str] = None, signal: str = "TERM") -> None:
        """Stop the MoM on `host`, which by default is the server's host.

        With the signal TERM it kills its jobs, and with INT or KILL it leaves them.
        """
        self._backend.stop(MOM, signal, host)

    def start_mom(self, host: Optional[str] = None, keep_jobs: bool = False) -> None:
        """Start the stopped MoM on `host`, which by default is the server's host.

        It ends the jobs that it had, unless you give `keep_jobs`, which is `pbs_mom -p`.
        """
        self._backend.start(MOM, host, keep_jobs)

    def add_sched_resource(self, *names: str) -> None:
        """Put resources on the `resources:` line of each sched_config, without which a scheduler ignores them."""
        schedulers = self._objects(SCHED, None)
        for scheduler, path in sched_configs(schedulers, self.home).items():
            for name in names:
                path.write_text(with_resource(path.read_text(), name))
            self.manager(MGR_CMD_SET, SCHED, {"log_events": schedulers[scheduler]["log_events"]}, scheduler)

    def submit(self, obj: Union[Job, Reservation]) -> str:
        """Submit a job with qsub or a reservation with pbs_rsub, as its `username`, and return its id.

        A refusal raises PbsSubmitError.
        """
        if isinstance(obj, Reservation):
            argv, variables = reservation_line(obj.attributes)
            return self._run(PbsSubmitError, argv, obj.username, variables=variables).split()[0]
        return self._run(PbsSubmitError, ["qsub", *options("qsub", obj.attributes)], obj.username, obj.script)

    def alterjob(self, jobid: Names, attrib: Attributes, runas: str = ROOT_USER) -> None:
        """Change the attributes of one or more jobs with qalter. A refusal raises PbsAlterError."""
        self._run(PbsAlterError, ["qalter", *options("qalter", attrib), *_listed(jobid)], runas)

    def alterresv(self, resvid: str, attrib: Attributes, runas: str = ROOT_USER) -> None:
        """Change the attributes of a reservation with pbs_ralter. A refusal raises PbsAlterError."""
        self._run(PbsAlterError, ["pbs_ralter", *options("pbs_ralter", attrib), resvid], runas)

    def holdjob(self, jobid: Names, holdtype: str = "u", runas: str = ROOT_USER) -> None:
        """Put a hold on one or more jobs with qhold. `holdtype` is the value of -h, by default a user hold."""
        self._run(PbsError, ["qhold", "-h", holdtype, *_listed(jobid)], runas)

    def rlsjob(self, jobid: Names, holdtype: str = "u", runas: str = ROOT_USER) -> None:
        """Release a hold on one or more jobs with qrls. `holdtype` is the value of -h, by default a user hold."""
        self._run(PbsError, ["qrls", "-h", holdtype, *_listed(jobid)], runas)

    def runjob(self, jobid: str, location: Optional[str] = None) -> None:
        """Run a job with qrun, as root.

        `location` is the value of -H, which names the job's vnodes. A refusal raises PbsRunError.
        """
        self._run(PbsRunError, ["qrun", *(["-H", location] if location else []), jobid])

    def rerunjob(self, jobid: Names) -> None:
        """Requeue one or more running jobs with qrerun, as root."""
        self._run(PbsError, ["qrerun", *_listed(jobid)])

    def movejob(self, jobid: Names, destination: str, runas: str = ROOT_USER) -> None:
        """Move one or more jobs to the queue `destination` with qmove."""
        self._run(PbsError, ["qmove", destination, *_listed(jobid)], runas)

    def delete(self, id: Names, wait: bool = False, runas: str = ROOT_USER) -> None:
        """Delete jobs with qdel, or reservations with pbs_rdel. With `wait`, return only when they have ended."""
        for name in _listed(id):
            self._run(PbsError, ["qdel" if name[0].isdigit() else "pbs_rdel", name], runas)
        for name in _listed(id) if wait else ():
            self._until(self._remains, name, _ATTEMPTS, _INTERVAL, f"the end of {name}")

    def _remains(self, name: str) -> List[str]:
        found = self.status(JOB if name[0].isdigit() else RESV, id=name)
        return ["it is still there" for each in found if each.get("job_state") != "F"]

    def status(self, obj_type: str = SERVER, attrib: Names = (), id: Optional[str] = None) -> List[Dict[str, str]]:
        """Return the attributes of each object of this type, or only of the object `id`.

        The values are text, and the object's name is under "id". `attrib` picks the attributes, which by default are
        all. Jobs include subjobs and the history.
        """
        names = _listed(attrib)
        self._backend.require(obj_type, names)
        return [
            {"id": name, **{key: value for key, value in each.items() if not names or key in names}}
            for name, each in self._objects(obj_type, id).items()
            if id is None or name == id or name.startswith(id + ".")
        ]

    def _objects(self, obj_type: str, name: Optional[str]) -> Objects:
        if obj_type == JOB:
            history = self.status(SERVER)[0].get("job_history_enable") == "True"
            argv = ["qstat", "-f", *["-x"] * history, name or "-t"]
            return read_status(self._backend.run(argv, ROOT_USER).stdout)
        if obj_type == RESV:
            return read_status(self._run(PbsError, ["pbs_rstat", "-f"]))
        if obj_type == NODE:
            return read_nodes(self._run(PbsError, ["pbsnodes", "-av"]))
        every = "" if obj_type in (SERVER, SCHED, HOOK) else " @default"
        return read_listing(self._backend.run(["qmgr", "-c", f"list {obj_type}{every}"], ROOT_USER).stdout)

    def expect(
        self,
        obj_type: str,
        attrib: Union[Attributes, Names],
        id: Optional[str] = None,
        op: str = EQ,
        max_attempts: int = _ATTEMPTS,
        interval: float = _INTERVAL,
        offset: float = 0,
    ) -> Dict[str, str]:
        """Wait until the object `id`, or without `id` every object of this type, has these attributes.

        Return the attributes of the first such object, or raise AssertionError after `max_attempts`.
        """
        __tracebackhide__ = True
        wanted = attrib if isinstance(attrib, Mapping) else dict.fromkeys(_listed(attrib))
        self._backend.require(obj_type, wanted)
        seen: List[Dict[str, str]] = []

        def faults(name: Optional[str]) -> Iterator[str]:
            seen[:] = self.status(obj_type, id=name)
            yield from [] if seen else [f"wanted {dict(wanted)}, got no such {obj_type}"]
            for each in seen:
                found = list(differences(wanted, op, each))
                remark = [f"(its comment: {each['comment']})"] if found and each.get("comment") else []
                yield from (line if name else f"{each['id']} {line}" for line in found + remark)

        self.sleep(offset)
        self._until(faults, id, max_attempts, interval, f"{obj_type} {id or ''}".strip())
        return seen[0]

    def log_match(self, msg: str, *, host: Optional[str] = None, **options: Any) -> Optional[str]:
        """Wait for a line with `msg` in the logs of the server and the MoMs, and return that line.

        Only the lines of this test count. With `host`, only the log of that host's MoM is read. The options are
        `regexp`, `existence`, `max_attempts` and `interval`. With `existence=False`, there must be no such line.
        """
        __tracebackhide__ = True
        read = functools.partial(self._backend.read_log, MOM, host) if host else self._backend.log
        return self._match(read, msg, **options)

    def accounting_match(self, msg: str, **options: Any) -> Optional[str]:
        """Wait for a line with `msg` in the accounting log, and return it. The options are those of `log_match`."""
        __tracebackhide__ = True
        return self._match(functools.partial(self._backend.read_log, ACCOUNTING), msg, **options)

    def _match(
        self,
        read: Callable[[], List[str]],
        msg: str,
        regexp: bool = False,
        existence: bool = True,
        max_attempts: Optional[int] = None,
        interval: float = _INTERVAL,
    ) -> Optional[str]:
        __tracebackhide__ = True
        sought = _Sought(msg, regexp, existence)
        attempts = max_attempts or (_ATTEMPTS if existence else 1)
        self._until(lambda _: sought.faults(read()), None, attempts, interval, "the log")
        return sought.first(read())

    def _until(
        self, faults: Callable[..., Iterable[str]], name: Optional[str], attempts: int, interval: float, what: str
    ) -> None:
        __tracebackhide__ = True
        for attempt in range(max(1, attempts)):
            self.sleep(interval if attempt else 0)
            found = list(faults(name))
            if not found:
                return
        logged = list(filter(_OF_HOOKS.search, self._backend.log()))[-_LOG_LINES:]
        lines = [f"{what}:", *(f"  {line}" for line in found), "The hooks' log:" if logged else "No hook has logged."]
        raise AssertionError("\n".join([*lines, *(f"  {line}" for line in logged)]))
