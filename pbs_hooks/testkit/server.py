"""The stand-in server: it runs the imported hook scripts on each event, and answers PBS's commands."""

import calendar
import contextlib
import functools
import getopt
import html
import subprocess
import sys
import time
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any, Dict, Iterator, List, Mapping, Optional, Sequence
from unittest import mock

from .first_fit import chunks, first_fit
from .objects import Database, Rejected, StandInJob
from .pbs_module import JOB_STATES, Event, ResourceList, make_module
from .qmgr import pbsnodes, qmgr


@functools.lru_cache(maxsize=8)
def _compiled(script: bytes) -> CodeType:
    return compile(script, "<embedded code object>", "exec", dont_inherit=True)


class StandIn(Database):
    """Nothing happens by itself: call `period` for the periodic hooks and `cycle` for the scheduler."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "home")
        self.log: List[str] = []
        self.commands: List[List[str]] = []
        self.conf = {"PBS_HOME": str(self.home), "PBS_EXEC": str(folder / "exec")}
        self.conf_file = folder / "pbs.conf"
        self._submitted = 0
        self.hook_file("any", "").parent.mkdir(parents=True)
        self.sched_config.parent.mkdir()
        self.sched_config.write_text('resources: "ncpus, mem, arch, host, vnode, aoe, eoe"\n')
        self.conf_file.write_text("".join(f"{key}={value}\n" for key, value in self.conf.items()))

    def add_vnode(self, name: str, **resources: object) -> None:
        self.vnodes[name] = {"host": name, "vnode": name, **{key: str(value) for key, value in resources.items()}}

    def qmgr(self, script: str) -> str:
        return "".join(qmgr(self, line) for line in script.splitlines())

    def submit(
        self,
        resources: Mapping[str, str],
        arguments: Sequence[str] = (),
        user: str = "alice",
        start: Optional[int] = None,
        queue: str = "",
    ) -> StandInJob:
        """`resources` are those that qsub would send. Raises `Rejected`."""
        escaped = (html.escape(argument).replace("&#x27;", "&apos;") for argument in arguments)
        view = SimpleNamespace(
            Resource_List=ResourceList(resources, self.types()),
            Submit_arguments="".join(f"<jsdl-hpcpa:Argument>{text}</jsdl-hpcpa:Argument>" for text in escaped),
            Execution_Time=start,
            comment="",
            queue=queue,
        )
        self._fire(Event("queuejob", user, view))
        kept = {**{name.lower(): value for name, value in resources.items()}, **view.Resource_List.changes}
        job = StandInJob(f"{self._submitted}.standin", user, {name: value for name, value in kept.items() if value})
        self._check(kept, job.resources.get("select", "1"))
        job.execution_time, job.comment = view.Execution_Time, view.comment
        job.queue = queue or self.settings["default_queue"]
        self._change(
            job, {"place": job.resources.get("place") or self.queues[job.queue].get("resources_default.place")}
        )
        self._submitted += 1
        self.jobs[job.id] = job
        return job

    def _check(self, resources: Mapping[str, Optional[str]], select: str) -> None:
        for name in resources:
            if name not in self.types():
                raise Rejected(f"Unknown resource Resource_List.{name}")
            if resources[name] and resources.get("select") and (name == "nodes" or self.in_chunks(name)):
                raise Rejected(f'"-lresource=" cannot be used with "select" or "place", resource is: {name}')
        for name in (name for _, fields in chunks(select) for name in fields):
            if not self.in_chunks(name):
                raise Rejected(f'Resource invalid in "select" specification: {name}')

    def _change(self, job: StandInJob, changes: Mapping[str, Optional[str]]) -> None:
        job.resources = {name: value for name, value in {**job.resources, **changes}.items() if value}
        job.own_select = job.own_select or "select" in changes
        if not job.own_select:
            fields = (f":{name}={value}" for name, value in job.resources.items() if self.in_chunks(name))
            job.resources["select"] = "1" + "".join(fields)

    def alter(self, job: StandInJob, resources: Mapping[str, str], user: str = "alice") -> None:
        view = SimpleNamespace(Resource_List=ResourceList(resources, self.types()), Execution_Time=None, comment=None)
        self._fire(Event("modifyjob", user, view, self._view(job)))
        self._change(job, {**resources, **view.Resource_List.changes})

    def run(self, job: StandInJob, exec_vnode: str, requestor: str = "root") -> None:
        """As `qrun -H` does. Raises `Rejected`."""
        view = self._view(job, exec_vnode)
        try:
            self._fire(Event("runjob", requestor, view))
        except Rejected:
            self._change(job, view.Resource_List.changes)
            job.execution_time = view.Execution_Time
            raise
        job.exec_vnode = exec_vnode

    def cycle(self) -> None:
        for job in self.jobs.values():
            if job.execution_time and job.execution_time <= time.time():
                job.execution_time = None
            if job.state == "Q":
                self._schedule(job)

    def _schedule(self, job: StandInJob) -> None:
        exec_vnode = first_fit(self, job)
        job.comment = "" if exec_vnode else "Not Running: Insufficient amount of resource"
        try:
            if exec_vnode:
                self.run(job, exec_vnode, "Scheduler")
        except Rejected as refusal:
            job.comment = f"Not Running: PBS Error: {refusal}"

    def period(self) -> None:
        with self.serving_commands(), contextlib.suppress(Rejected):
            self._fire(Event("periodic", "root"))

    def _view(self, job: StandInJob, exec_vnode: Optional[str] = None) -> Any:
        return SimpleNamespace(
            id=job.id,
            Job_Owner=f"{job.owner}@standin",
            job_state=JOB_STATES[job.state][1],
            Resource_List=ResourceList(job.resources, self.types(), lazy=True),
            Execution_Time=job.execution_time,
            queue=job.queue,
            etime=job.etime if job.state in "QR" else None,
            schedselect=job.resources["select"],
            exec_vnode=exec_vnode or job.exec_vnode,
        )

    def _vnode(self, name: str) -> Any:
        if name not in self.vnodes:
            return None
        return SimpleNamespace(resources_available=ResourceList(self.vnodes[name], self.types(), lazy=True))

    def _fire(self, event: Event) -> None:
        server = SimpleNamespace(
            vnode=self._vnode,
            job=lambda name: self._view(self.jobs[name]),
            jobs=lambda: map(self._view, list(self.jobs.values())),
        )
        for name, attributes in list(self.hooks.items()):
            if attributes.get("enabled") == "true" and event.kind in attributes["event"].split(","):
                config = self.hook_file(name, ".CF")
                pbs = make_module(event, server, self.conf, str(config) if config.exists() else None, self.log.append)
                self._execute(self.hook_file(name, ".PY").read_bytes(), pbs)
                if event.refusal is not None:
                    raise Rejected(event.refusal)

    def _execute(self, script: bytes, pbs: Any) -> None:
        outer = sys.modules.get("pbs")
        sys.modules["pbs"] = pbs
        scope: Dict[str, Any] = {}
        try:
            with contextlib.suppress(SystemExit):
                exec(_compiled(script), scope)  # noqa: S102 (running hook scripts is the point)
        finally:
            scope.clear()  # As PBS does.
            del sys.modules["pbs"]
            sys.modules.update({"pbs": outer} if outer else {})

    @contextlib.contextmanager
    def serving_commands(self) -> Iterator[None]:
        """Meanwhile `subprocess.run` reaches this server's commands, and nothing else."""
        with mock.patch("subprocess.run", self._command), mock.patch.dict(
            "os.environ", PBS_CONF_FILE=str(self.conf_file)
        ):
            yield

    def _command(self, argv: List[str], **options: Any) -> "subprocess.CompletedProcess[str]":
        name, arguments = Path(argv[0]).name, argv[1:]
        self.commands.append([name, *arguments, *options.get("input", "").splitlines()])
        handlers = {
            "qmgr": lambda: self.qmgr(arguments[1] if arguments else options["input"]),
            "pbsnodes": lambda: pbsnodes(self),
            "qalter": lambda: self._qalter(arguments),
            "qhold": lambda: setattr(self.jobs[arguments[-1]], "held", True),
            "qstat": self._qstat,
        }
        try:
            return subprocess.CompletedProcess(argv, 0, handlers[name]() or "", "")
        except Rejected as refusal:
            return subprocess.CompletedProcess(argv, 1, "", str(refusal))

    def _qalter(self, arguments: List[str]) -> None:
        options, ids = getopt.getopt(arguments, "a:l:W:")
        for job in (self.jobs[each] for each in ids):
            pairs = (value.partition("=") for option, value in options if option == "-l")
            self.alter(job, {key: value[1:-1] for key, _, value in pairs}, "root")
            if "-a" in dict(options):
                start = calendar.timegm(time.strptime(dict(options)["-a"], "%Y%m%d%H%M.%S"))
                job.execution_time = start if start > time.time() else None
            if "-W" in dict(options):
                job.comment = dict(options)["-W"].partition("=")[2]

    def _qstat(self) -> str:
        return "".join(
            f"Job Id: {job.id}\n    job_state = {job.state}\n"
            + "".join(f"    Resource_List.{name} = {value}\n" for name, value in job.resources.items())
            for job in self.jobs.values()
        )
