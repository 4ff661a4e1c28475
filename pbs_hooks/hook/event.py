"""The one module that knows the objects of PBS's `pbs` module. It turns them into plain data and back."""

import re
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, List, Mapping, Optional, Union

import attr

from nodefilter.errors import printable
from pbs_hooks.guard import Start
from pbs_hooks.job.job import Job
from pbs_hooks.names import CHECK_HOOK, CHECK_KEY, REQUEST_KEY, RESERVED_KEY, RESOURCES
from pbs_hooks.qsub.options import Submission, decode_arguments
from pbs_hooks.server.commands import Commands
from placement.capacity.cluster import UNROUTED
from placement.capacity.user_cap import Use

_STATES = {"QUEUED": "Q", "HELD": "H", "WAITING": "W", "BEGUN": "B"}
_READ = ("select", "place", "nodes", *RESOURCES)
_CHECK = re.compile(rf"(?:^|,){CHECK_KEY}=([^,]*)", re.IGNORECASE)
_ENDED = ("FINISHED", "MOVED", "EXPIRED")


def _get(resources: Any, name: str) -> Optional[str]:
    # Only [] loads a resource list that came from the server. getattr and keys() find it empty until then.
    try:
        value = resources[name]
    except AttributeError:
        return None  # The server has no such resource.
    return None if value is None else str(value)


def _values(resources: Any, names: Iterable[str]) -> Dict[str, str]:
    texts = ((name, _get(resources, name)) for name in names)
    return {name: text for name, text in texts if text is not None}


def _time(value: Any) -> Optional[int]:
    return int(value) if value else None


class Server:
    def __init__(self, pbs: Any) -> None:
        self._pbs = pbs
        self._event = pbs.event()
        self._vnodes: Dict[str, Any] = {}
        names = ("queuejob", "modifyjob", "resvsub", "runjob", "periodic")
        kind = next(name for name in names if getattr(pbs, name.upper()) == self._event.type)
        self.hook = str(self._event.hook_name)
        self.event = "check" if self.hook == CHECK_HOOK else kind

    @property
    def _subject(self) -> Any:
        return self._event.resv if self.event == "resvsub" else self._event.job

    @property
    def requestor(self) -> str:
        return str(self._event.requestor)

    @property
    def commands(self) -> Commands:
        return Commands.from_conf(self._pbs.pbs_conf)

    @property
    def config_file(self) -> Optional[Path]:
        name = self._pbs.hook_config_filename
        return Path(name) if name else None

    def log(self, message: str) -> None:
        self._pbs.logmsg(self._pbs.LOG_WARNING, f"nodefilter: {printable(message)}")

    def submission(self) -> Submission:
        """The job or reservation that is submitted, or what a qalter sets."""
        listed = self._subject.Resource_List
        known = {name: str(listed[name]) for name in listed.keys()}  # noqa: SIM118 (it cannot be iterated)
        # Resources that the server lacks show only in the list's text, so they are what is left of that.
        unknown = str(listed)
        for name, value in sorted(known.items(), key=lambda item: -len(item[0] + item[1])):
            shown = f'{name}="{value}"' if "," in value and '"' not in value else f"{name}={value}"
            unknown = f",{unknown},".replace(f",{shown},", ",", 1)[1:-1]
        check = _CHECK.search(unknown)
        submission = Submission(
            {name.lower(): value for name, value in known.items()},
            _CHECK.sub("", unknown).strip(","),
            user=self.requestor,
            check=check.group(1).lower() if check else None,
        )
        if self.event == "resvsub":
            return submission
        job = self._event.job
        arguments = decode_arguments(str(job.Submit_arguments or ""))
        return attr.evolve(
            submission, arguments=arguments, execution_time=_time(job.Execution_Time), queue=str(job.queue or "")
        )

    def altered_job(self) -> Job:
        """As it was before this qalter."""
        return self._job(self._event.job_o)

    def start(self) -> Start:
        job = self._job(self._event.job)
        if job.is_subjob:
            # A subjob that has been tried before keeps its old resources, but is placed by those of its parent.
            parent = self._pbs.server().job(job.id.partition("[")[0] + "[]" + job.id.partition("]")[2])
            job = attr.evolve(self._job(parent), id=job.id)
        return Start(job, str(self._event.job.exec_vnode), self.requestor == "Scheduler")

    def jobs(self) -> List[Job]:
        """Those that wait and those that are ours, oldest first. No subjobs, and none that have ended."""
        ended = [getattr(self._pbs, f"JOB_STATE_{name}") for name in _ENDED]
        found = (self._job(job) for job in self._pbs.server().jobs() if int(job.job_state) not in ended)
        return [job for job in found if not job.is_subjob and (job.is_ours or job.state in "QB")]

    def uses(self) -> Iterator[Use]:
        """Of each job that runs, or waits for nothing but cores. An array stands for its subjobs."""
        states = {self._pbs.JOB_STATE_RUNNING: "Running:1", self._pbs.JOB_STATE_QUEUED: "Queued:1"}
        for job in self._pbs.server().jobs():
            state, cores = int(job.job_state), int(job.Resource_List["ncpus"] or 0)
            is_array = "[]" in job.id and state in (self._pbs.JOB_STATE_QUEUED, self._pbs.JOB_STATE_BEGUN)
            counts = str(job.array_state_count) if is_array else "" if "[" in job.id else states.get(state, "")
            found = {name: int(number) for name, number in re.findall(r"(\w+):([0-9]+)", counts)}
            if found:
                yield Use(str(job.euser), cores, found.get("Running", 0), found.get("Queued", 0))

    def reservations(self) -> Iterator[Job]:
        """Those with a filter, each as a job that keeps its sets in use and cannot be altered."""
        for each in self._pbs.server().resvs():
            stored = _values(each.Resource_List, ("select", RESERVED_KEY))
            if stored.get(RESERVED_KEY):
                resources = {"select": stored["select"], REQUEST_KEY: stored[RESERVED_KEY]}
                yield Job(str(each.resvid), str(each.Reserve_Owner).partition("@")[0], "R", UNROUTED, resources, "")

    def _job(self, job: Any) -> Job:
        letters = {getattr(self._pbs, f"JOB_STATE_{name}"): letter for name, letter in _STATES.items()}
        return Job(
            str(job.id),
            str(job.Job_Owner).partition("@")[0],
            letters.get(int(job.job_state), "R"),
            str(job.queue),
            _values(job.Resource_List, _READ),
            str(job.schedselect),
            _time(job.Execution_Time),
            _time(job.etime),
        )

    def read_vnode(self, vnode: str, resource: str) -> Optional[str]:
        if vnode not in self._vnodes:
            self._vnodes[vnode] = self._pbs.server().vnode(vnode)
        found = self._vnodes[vnode]
        if found is None:
            return None
        resources = found.resources_available
        text = _get(resources, resource)
        if text is None and not hasattr(resources, resource):
            # We keep names in lower case, and reading one needs the case of its definition.
            names = resources.keys()
            return next((_get(resources, name) for name in names if name.lower() == resource), None)
        return text

    def change_job(self, resources: Mapping[str, Union[str, int, None]], execution_time: Optional[int] = None) -> None:
        job = self._subject
        types = {"select": self._pbs.select, "place": self._pbs.place}
        for name, value in resources.items():
            job.Resource_List[name] = types[name](value) if value and name in types else value
        if execution_time:
            job.Execution_Time = execution_time

    def set_comment(self, text: str) -> None:
        self._event.job.comment = text
