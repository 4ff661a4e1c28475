"""The options other than -l that would give a job or a reservation the attributes that it has."""

import os
import re
import shlex
import time
from typing import Dict, Iterator, Mapping, Tuple

from nodefilter.errors import excerpt, printable
from pbs_hooks.mom.hook.variables import ours_among
from pbs_hooks.server.pbsnodes import list_items
from pbs_hooks.server.times import read_time
from placement.capacity.cluster import Cluster

Attributes = Mapping[str, str]

# Attribute: its option, and the value that it has without that.
_OF_A_JOB = {
    "Account_Name": ("-A", ""),
    "project": ("-P", "_pbs_project_default"),
    "Join_Path": ("-j", "n"),
    "Keep_Files": ("-k", "n"),
    "Remove_Files": ("-R", ""),
    "Mail_Points": ("-m", "a"),
    "Mail_Users": ("-M", ""),
    "Priority": ("-p", "0"),
    "Checkpoint": ("-c", "u"),
    "Shell_Path_List": ("-S", ""),
    "User_List": ("-u", ""),
}
_AFTER_W = (
    "group_list",
    "umask",
    "sandbox",
    "stagein",
    "stageout",
    "tolerate_node_failures",
    "release_nodes_on_stageout",
    "block",
)
_OF_A_RESERVATION = {
    "Reserve_Name": ("-N", "NULL"),
    "reserve_rrule": ("-r", ""),
    "Authorized_Groups": ("-G", ""),
    "Authorized_Hosts": ("-H", ""),
    "Mail_Points": ("-m", ""),
    "Mail_Users": ("-M", ""),
}
_VARIABLE = re.compile(r"(?:\\.|[^,\\])+")
# PBS adds these to a job's variables.
_OF_PBS = ("PBS_O_", "PBS_NODEFILE")


def _option(name: str, value: str) -> str:
    return f"{name} {_for_a_shell(value)}"


def _for_a_shell(text: str) -> str:
    """Quote a value so that `eval qsub $(nodefilter show ID)` gives it back, and so that it cannot drive a terminal.

    The shell would fold a run of spaces in the output into one, so those are escaped too.
    """
    if text.isprintable() and "  " not in text:
        return shlex.quote(text)
    return "$'" + "".join(each if each.isalnum() or each in "=,._/-" else _escaped(each) for each in text) + "'"


def _escaped(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode())


def _listed(options: Mapping[str, Tuple[str, str]], attributes: Attributes) -> Iterator[str]:
    for key, (option, default) in options.items():
        if attributes.get(key, default) != default:
            yield _option(option, attributes[key])


def queue_option(attributes: Attributes, cluster: Cluster) -> Iterator[str]:
    """For a queue that takes only routed jobs, it names the one that the job was submitted to."""
    name = attributes.get("queue", "")
    if cluster.queue(name).from_route_only:
        name = _variables(attributes).get("PBS_O_QUEUE", name)
    if name != cluster.queue("").name:
        yield _option("-q", name)


def job_options(job_id: str, attributes: Attributes) -> Iterator[str]:
    """Give the options other than `-l` with which qsub would make this job again."""
    name = attributes.get("Job_Name", "STDIN")
    if name not in ("STDIN", os.path.basename(_script(attributes))):
        yield _option("-N", name)
    if "array_indices_submitted" in attributes and "[]" in job_id:
        most = attributes.get("max_run_subjobs")
        yield _option("-J", attributes["array_indices_submitted"] + (f"%{most}" if most else ""))
    yield from _listed(_OF_A_JOB, attributes)
    if attributes.get("interactive") == "True":
        yield "-I"
    else:
        yield from _paths(job_id, attributes)
        yield from ["-r n"] if attributes.get("Rerunable") == "False" else []
    yield from (_option("-W", f"{key}={attributes[key]}") for key in _AFTER_W if key in attributes)
    yield from _environment(attributes)


def _script(attributes: Attributes) -> str:
    """The last of qsub's arguments, which is no script if that was read from the standard input."""
    return attributes.get("Submit_arguments", "").rpartition(" ")[2]


def _paths(job_id: str, attributes: Attributes) -> Iterator[str]:
    """By default a file is in the folder of qsub, and has the job's name and number."""
    variables = _variables(attributes)
    number = re.split(r"[.\[]", job_id)[0]
    for option, key in (("-o", "Output_Path"), ("-e", "Error_Path")):
        host, _, path = attributes.get(key, "").partition(":")
        folder, file = os.path.split(path)
        if re.sub(r"\.(?:\^array_index\^|[0-9]+)$", "", file).endswith(f".{option[1]}{number}"):
            path = "" if folder == variables.get("PBS_O_WORKDIR") else os.path.join(folder, "")
        if path:
            yield _option(option, path if host == variables.get("PBS_O_HOST") else f"{host}:{path}")


def _variables(attributes: Attributes) -> Dict[str, str]:
    """qstat shows a comma or a quote after a backslash."""
    pairs = (text.partition("=") for text in _VARIABLE.findall(attributes.get("Variable_List", "")))
    return {name: re.sub(r"\\+(.)", r"\1", value) for name, _, value in pairs}


def _environment(attributes: Attributes) -> Iterator[str]:
    """With -V the job has all of its owner's variables, and those cannot be told from any that -v gave."""
    if "-V" in attributes.get("Submit_arguments", "").split():
        yield "-V"
        return
    variables = _variables(attributes)
    ours = ours_among(variables)
    own = {name: value for name, value in variables.items() if name not in ours and not name.startswith(_OF_PBS)}
    if own:
        yield _option("-v", ",".join(f"{name}={_as_variable(value)}" for name, value in own.items()))


def _as_variable(value: str) -> str:
    if set(value).isdisjoint(",\"' "):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'


def left_out(attributes: Attributes) -> Iterator[str]:
    """What else it takes to submit a job again."""
    after = [each.partition("@")[0] for each in list_items(attributes.get("depend", "")) if each.startswith("after")]
    if after:
        yield f"It still waits for other jobs, which is left out: -W depend={excerpt(','.join(after), 400)}"
    folder = _variables(attributes).get("PBS_O_WORKDIR")
    if folder:
        typed = excerpt(attributes.get("Submit_arguments", ""), 1000)
        yield f"It was submitted in {printable(folder)} as: qsub {typed}".rstrip()


def window_options(attributes: Attributes) -> Iterator[str]:
    """For pbs_rsub. A standing reservation has the time of its next occurrence."""
    start = read_time(attributes.get("reserve_start"))
    if start:
        yield time.strftime("-R %Y%m%d%H%M.%S", time.localtime(start))
    if "reserve_duration" in attributes:
        yield _option("-D", attributes["reserve_duration"])
    yield from _listed(_OF_A_RESERVATION, attributes)
    owner = attributes.get("Reserve_Owner", "")
    users = [each for each in list_items(attributes.get("Authorized_Users", "")) if each != owner]
    if users:
        yield _option("-U", ",".join(users))
