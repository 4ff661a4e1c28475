"""What `doctor` can find out only by submitting: a dry run through the site's hooks, and the jobs of `--probe`."""

import contextlib
from typing import Dict, Iterator, Optional, Sequence

import attr

from nodefilter.errors import Error, printable
from pbs_hooks.names import CHECK_EVERY_TERM, CHECK_KEY
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.errors import RefusedByNodefilter
from pbs_hooks.server.pbsnodes import read_nodes
from pbs_hooks.server.qstat import read_status
from placement.request.exec_vnode import parse_exec_vnode

from .findings import Finding
from .steps import polls

_PLAIN = "1:ncpus=1"
_SECONDS_TO_START = 60
_QUIET_JOB = ("-N", "nf_probe", "-o", "/dev/null", "-e", "/dev/null", "-l", "walltime=00:05:00")
_ALLOW = "Have it allow nf_set in a select, and nf_request and nf_plan on a job."
_GIVE_OPTIONS = "Give what the site asks of every job, as in: nodefilter doctor --probe USER -- -A ACCOUNT -q QUEUE"


class _NotSubmitted(Error):
    """qsub has refused a job of the probe."""


@attr.frozen
class Trials:
    """Submits the test jobs of `doctor`.

    The jobs belong to `user`, or to root if that is None. qsub gets the `options` that the site asks of every job.
    """

    commands: Commands
    user: Optional[str]
    options: Sequence[str]

    def dry_run(self) -> Finding:
        """Find out whether the site's own hooks let a job with our resources through, without queueing a job."""
        refusal = self._refusal(f"{_PLAIN}:node_filter=ncpus==pbs.same", CHECK_EVERY_TERM)
        if refusal is None:
            return Finding("site hooks", "they let our resources through")
        if self._refusal(_PLAIN, "ever") is None:
            return Finding("site hooks", f"one refuses a job with our resources: {refusal}", _ALLOW)
        return Finding("site hooks", f"not checked, as they refuse a plain job too ({refusal}). {_GIVE_OPTIONS}")

    def _refusal(self, select: str, check: str) -> Optional[str]:
        """Submit a dry run, and return why it was refused. Our hook refuses every dry run, so that gives None."""
        try:
            self._qsub(select, "-l", f"{CHECK_KEY}={check}")
        except RefusedByNodefilter:
            return None
        except Error as error:
            return printable(str(error).partition("qsub: ")[2])
        return None

    def probe(self) -> Iterator[Finding]:
        """Submit a plain job and then one with a filter, and report whether each starts. Both are deleted."""
        try:
            self.commands.run("qmgr", "-c", "list server", user=self.user)
        except Error as error:
            yield Finding(
                "probe", printable(str(error)), f"It needs runuser, and an account for {self.user} on this host."
            )
            return
        try:
            vnode = self._started(_PLAIN)
        except Error as error:
            cure = _GIVE_OPTIONS if isinstance(error, _NotSubmitted) else "If the cluster is busy, try later."
            yield Finding("probe", f"a plain job {error}", cure)
            return
        yield Finding("probe", f"a plain job started on {vnode}")
        # Keeping off one vnode takes every hook of ours, and that on which the plain job ran is likely to be free.
        others = [name for name in read_nodes(self.commands.run("pbsnodes", "-av")) if name != vnode]
        text = f"vnode!={others[:2][-1]}" if others else "ncpus==pbs.same"
        try:
            yield Finding("probe", f"a job with {text} started on {self._started(f'{_PLAIN}:node_filter={text}')}")
        except Error as error:
            yield Finding("probe", f"a job with {text} {error}", "Look for nodefilter in the server's log.")

    def _started(self, select: str) -> str:
        """Submit a job, and return the vnode on which it starts. The job is deleted whether it starts or not."""
        try:
            job = self._qsub(select)
        except Error as error:
            raise _NotSubmitted(f"was refused: {printable(str(error))}") from None
        try:
            attributes = self._await_start(job)
        finally:
            with contextlib.suppress(Error):  # It may have ended.
                self.commands.run("qdel", job)
        if attributes["job_state"] != "R":
            comment = printable(attributes.get("comment", "It has no comment."))
            raise Error(f"did not start within {_SECONDS_TO_START} s. {comment}")
        return str(parse_exec_vnode(attributes["exec_vnode"])[0][0].vnode)

    def _await_start(self, job: str) -> Dict[str, str]:
        for _ in polls(_SECONDS_TO_START):
            (attributes,) = read_status(self.commands.run("qstat", "-f", job)).values()
            if attributes["job_state"] == "R":
                break
        return attributes

    def _qsub(self, select: str, *more: str) -> str:
        # Without -f, qsub would leave a process behind.
        arguments = ["-f", *_QUIET_JOB, *self.options, "-l", f"select={select}", *more, "--", "/bin/sleep", "120"]
        return self.commands.run("qsub", *arguments, user=self.user).strip()
