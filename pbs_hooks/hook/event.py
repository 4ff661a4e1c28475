"""The one module that knows the objects of PBS's `pbs` module. It turns them into plain data and back."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Iterable, Mapping, Optional, Tuple, Union

import attr

from nodefilter.errors import excerpt, printable
from pbs_hooks.job.job import Job
from pbs_hooks.names import CHECK_HOOK, CHECK_KEY, RESOURCES
from pbs_hooks.qsub.options import Submission, decode_arguments
from pbs_hooks.qsub.values import subjobs
from placement.request.terms import is_group, is_term, terms_in

if TYPE_CHECKING:
    from pbs_hooks.guard import Start
    from pbs_hooks.server.commands import Commands

_EVENTS = ("queuejob", "modifyjob", "resvsub", "modifyresv", "runjob", "periodic")
_OF_RESERVATIONS = ("resvsub", "modifyresv")
_STATES = {"QUEUED": "Q", "HELD": "H", "WAITING": "W", "BEGUN": "B"}
_READ = (
    "select",
    "place",
    "nodes",
    "walltime",
    "min_walltime",
    *(name for name in RESOURCES if not is_term(name) and not is_group(name)),
)
_LONGEST_LINE = 3000
_CHECK = re.compile(rf"(?:^|,){CHECK_KEY}=([^,]*)", re.IGNORECASE)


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


def _copies(job: Any) -> int:
    return subjobs(str(job.array_indices_submitted)) or 1


class Event:
    """The event for which PBS has called a hook, with methods that read it as plain data and change it."""

    def __init__(self, pbs: Any) -> None:
        self._pbs = pbs
        self._event = pbs.event()
        self._vnodes: Dict[str, Any] = {}
        self.hook = str(self._event.hook_name)
        names = {getattr(pbs, name.upper()): name for name in _EVENTS}
        self.name = "check" if self.hook == CHECK_HOOK else names[self._event.type]
        self.home = Path(pbs.pbs_conf["PBS_HOME"])

    @property
    def _subject(self) -> Any:
        return self._event.resv if self.name in _OF_RESERVATIONS else self._event.job

    @property
    def requestor(self) -> str:
        return str(self._event.requestor)

    def commands(self) -> "Commands":
        from pbs_hooks.server.commands import Commands

        return Commands.from_conf(self._pbs.pbs_conf)

    @property
    def config_file(self) -> Optional[Path]:
        name = self._pbs.hook_config_filename
        return Path(name) if name else None

    def log(self, message: str) -> None:
        """Write a line to the server's log."""
        self._pbs.logmsg(self._pbs.LOG_WARNING, f"nodefilter: {printable(message)}")

    def log_job(self, job_id: str, message: str) -> None:
        """Write a line to the server's log under the job's id, where tracejob finds it."""
        self._pbs.logjobmsg(job_id, f"nodefilter: {excerpt(message, _LONGEST_LINE)}")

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
        if self.name == "resvsub":
            return attr.evolve(submission, window=self._window())
        if self.name in _OF_RESERVATIONS:
            return submission
        job = self._event.job
        return attr.evolve(
            submission,
            arguments=decode_arguments(str(job.Submit_arguments or "")),
            execution_time=_time(job.Execution_Time),
            queue=self.queue,
            copies=_copies(job),
        )

    def _window(self) -> Tuple[int, Optional[int]]:
        reservation = self._event.resv
        start = _time(reservation.reserve_start)
        end = _time(reservation.reserve_end)
        seconds = _time(reservation.reserve_duration)
        if end and start:
            return start, end - start
        return (end - seconds if end and seconds else start or 0), seconds

    def resource(self, name: str) -> Optional[str]:
        """Read one job-wide resource of the job that is submitted. It costs far less than the whole `submission`."""
        return _get(self._event.job.Resource_List, name)

    @property
    def queue(self) -> str:
        return str(self._event.job.queue or "")

    def altered_job(self) -> Job:
        """The job as it was before this qalter."""
        return self._job(self._event.job_o)

    def altered_reservation(self) -> Tuple[Job, str]:
        """The reservation as it was before this pbs_ralter, and its select."""
        resources = _values(self._event.resv_o.Resource_List, _READ)
        attributes = {f"Resource_List.{name}": text for name, text in resources.items()}
        return Job.from_reservation("", attributes), resources["select"]

    def converted_job(self) -> Optional[Job]:
        """The job of `pbs_rsub -W qmove=`."""
        name = self._event.resv.qmove
        job = self._pbs.server().job(str(name)) if name else None
        return None if job is None else self._job(job)

    def start(self) -> "Start":
        """The start that the scheduler or an operator proposes."""
        from pbs_hooks.guard import Start

        job = self._job(self._event.job)
        if job.is_subjob:
            # A subjob that has been tried before keeps its old resources, but is placed by those of its parent.
            parent = self._pbs.server().job(job.array_id)
            job = attr.evolve(self._job(parent), id=job.id)
        return Start(job, str(self._event.job.exec_vnode), self.requestor == "Scheduler")

    def _job(self, job: Any) -> Job:
        letters = {getattr(self._pbs, f"JOB_STATE_{name}"): letter for name, letter in _STATES.items()}
        resources = _values(job.Resource_List, _READ)
        # A job without a select of its own has its terms job-wide too.
        resources.update(_values(job.Resource_List, terms_in(resources.get("select", ""))))
        return Job(
            str(job.id),
            str(job.Job_Owner).partition("@")[0],
            letters.get(int(job.job_state), "R"),
            str(job.queue),
            resources,
            str(job.schedselect),
            _time(job.Execution_Time),
            _time(job.etime),
            copies=_copies(job),
        )

    def read_vnode(self, vnode: str, resource: str) -> Optional[str]:
        """Read a resource of a vnode as the server has it now. It is None if the vnode or its value is missing."""
        if vnode not in self._vnodes:
            self._vnodes[vnode] = self._fetch_vnode(vnode)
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

    def _fetch_vnode(self, name: str) -> Any:
        vnode = self._pbs.server().vnode(name)
        if vnode is not None:
            # PBS keeps every resource list that has not been loaded in one list, which it walks to load any other.
            _get(vnode.resources_assigned, "ncpus")
        return vnode

    def change_job(self, resources: Mapping[str, Union[str, int, None]], execution_time: Optional[int] = None) -> None:
        """Set resources of the event's job or reservation. None and "" unset one."""
        job = self._subject
        for name, value in resources.items():
            job.Resource_List[name] = self._typed(name, value)
        if execution_time:
            job.Execution_Time = execution_time

    def _typed(self, name: str, value: Union[str, int, None]) -> Any:
        if value is None or value == "":
            return None
        if name == "select":
            return self._pbs.select(value)
        if name == "place":
            return self._pbs.place(value)
        if name == "walltime":
            return self._pbs.duration(value)
        if name == "vnode":
            # PBS takes no text for this one. If the vnode has gone it stays unset, and the period mends the job.
            return self._fetch_vnode(str(value))
        return value

    @property
    def is_dry_run(self) -> bool:
        """Whether the job has `node_filter_check`, and so only asks whether it could run."""
        return bool(_CHECK.search(str(self._event.job.Resource_List)))

    def set_comment(self, text: str) -> None:
        self._event.job.comment = text
