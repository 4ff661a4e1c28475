"""Noticing what PBS has dropped from a new job. It is part of the launcher, as it concerns plain jobs too.

With any queuejob hook, PBS rebuilds the request from the hook's copy, and that lacks each value that Python could not
take. No hook can keep such a value, so the job is refused.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Optional

ARGUMENT = "jsdl-hpcpa:Argument>"
NOT_UTF_8 = (
    "the name of this folder, a variable or an argument has a byte that is not UTF-8, and PBS would drop "
    "the job's variables or arguments. Rename it, or convert it with iconv."
)


def lost_by_pbs(job: "Any") -> "Optional[str]":
    """The reason to refuse the job, if there is one."""
    typed = job.Submit_arguments
    if job.Variable_List is None or (typed is None and job.executable):
        # qsub sends these three and some variables with every job. Other clients need not.
        is_from_qsub = job.Checkpoint and job.Keep_Files and job.Mail_Points
        return NOT_UTF_8 if is_from_qsub else None
    for pair in resources_typed(typed or ""):
        name, _, value = pair.partition("=")
        if value and getattr(job.Resource_List, name, "undefined") is None:
            return f"{pair} is not a value that this resource can have."
    return None


def resources_typed(submit_arguments: str) -> "Iterator[str]":
    """Each `name=value` on qsub's command line. Those between quotes are left out, as a comma does not end them."""
    words = submit_arguments.replace("</" + ARGUMENT, "").split("<" + ARGUMENT)
    for before, word in zip(words, words[1:]):
        if word == "--":
            return
        if (before == "-l" or word.startswith("-l")) and "&" not in word:
            yield from (word if before == "-l" else word[2:]).split(",")
