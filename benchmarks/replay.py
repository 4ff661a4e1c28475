"""Replaying a trace on the real server. One thing happens at a time, and the clock moves only when all is at rest."""

import collections
import contextlib
import heapq
import io
import json
import re
import shlex
from unittest import mock

import attr

from pbs_hooks import cli
from pbs_hooks.config import Config

from .client import Client
from .stopped_clock import wait_for
from .traces import CHOOSES, MODELS, NODES_OF_A_MODEL

# The period looks at a new job again within a second, and takes the scheduler's word for it after two.
_SECOND_LOOKS = (0.5, 1, 2, 3)
# The server closes a connection that has been idle for 900 s, and refuses one that is older than 1,800 s.
_LIFE_OF_A_CLIENT = 800
# What happens in one second, in this order.
_END, _SUBMIT, _LOOK = range(3)
_MODEL = re.compile(r"\(([a-z]+)")


@attr.define
class Fate:
    """What became of a job. The times are the trace's. `expected` is our estimate of its start, and `estimated` PBS's.

    `free_when_submitted` and `free_when_started` say whether its first choice had enough idle nodes, and
    `free_for_an_interval` whether it had had them throughout the interval before its submission.
    """

    chooses: bool
    submitted: float
    free_when_submitted: bool
    others_waited: bool
    free_for_an_interval: bool = False
    expected: float = None
    estimated: float = None
    started: float = None
    free_when_started: bool = False
    has_first_choice: bool = False
    vnodes: str = ""

    @property
    def wait(self):
        return self.started - self.submitted


class Replay:
    """`options_of` gives the options of qsub for an entry. `questions` limits the calls of `nodefilter check`."""

    def __init__(self, site, clock, options_of, has_hooks, questions=0):
        self._site = site
        self._clock = clock
        self._options_of = options_of
        self._has_hooks = has_hooks
        self._questions = questions
        self._zero = clock.now
        self._connect()
        self._events = []
        self._entries = []
        self._fates = []
        # Each job's position in the trace.
        self._waiting = {}
        self._models_of_running = {}
        self._free = collections.Counter(dict.fromkeys(MODELS, NODES_OF_A_MODEL))
        self._changed_at = 0
        # The idle nodes of each model before each job ended, with the time.
        self._free_before_ends = []

    @property
    def _now(self):
        return self._clock.now - self._zero

    def _connect(self):
        self._client = Client(self._site.commands.exec_folder, self._site.server.workdir)
        self._connected_at = self._now

    def run(self, entries):
        self._entries = entries
        self._events = [(entry.submitted, _SUBMIT, position, "") for position, entry in enumerate(entries)]
        while self._waiting or len(self._fates) < len(entries):
            self._step()
        for name in self._models_of_running:
            self._end(name)
        self._client.close()
        return self._fates

    def _step(self):
        if not self._events:
            raise SystemExit(f"the cluster is idle, and these jobs do not start: {' '.join(self._waiting)}")
        moment = min(self._events[0][0], self._next_period())
        if moment > self._now:
            self._move_to(moment)
            return
        _, what, position, name = heapq.heappop(self._events)
        if what == _LOOK:
            return
        if what == _END:
            self._end(name)
            self._free_before_ends.append((self._now, self._free.copy()))
            self._free.update(self._models_of_running.pop(name))
        else:
            self._submit(position)
        self._changed_at = self._now
        self._observe()

    def _move_to(self, moment):
        self._clock.move_to(self._zero + moment)
        if moment - self._connected_at > _LIFE_OF_A_CLIENT:
            self._client.close()
            self._connect()
        # The server reads the clock when a request has woken it.
        self._client.jobs("job_state", name="0")
        self._observe()

    def _end(self, name):
        def is_gone():
            self._clock.wake_mom()
            return not self._client.jobs("job_state", name=name)

        self._client.kill(name)
        wait_for(is_gone, f"the job {name} to end")

    def _next_period(self):
        """The latest time at which one sees the last change. Those after it would find nothing new."""
        due = self._changed_at + Config().period
        ours_wait = self._has_hooks and any(self._fates[position].chooses for position in self._waiting.values())
        return due if ours_wait and due > self._now else float("inf")

    def _submit(self, position):
        entry = self._entries[position]
        arguments = shlex.split(self._options_of(entry))
        fate = Fate(entry.kind == CHOOSES, self._now, self._is_first_choice_free(entry), bool(self._waiting))
        lately = (free for moment, free in self._free_before_ends if moment >= self._now - Config().period)
        fate.free_for_an_interval = all(free[entry.models[0]] >= entry.nodes for free in (self._free, *lately))
        self._fates.append(fate)
        if self._questions and fate.chooses and max(self._free.values()) < entry.nodes:
            self._questions -= 1
            fate.expected = self._expected_start(arguments)
        name = self._client.submit(arguments)
        self._waiting[name] = position
        self._observe()
        if name in self._waiting and fate.chooses:
            estimated = self._client.job(name, "estimated").get("estimated.start_time")
            fate.estimated = estimated and int(estimated) - self._zero
            for seconds in _SECOND_LOOKS if self._has_hooks else ():
                heapq.heappush(self._events, (self._now + seconds, _LOOK, position, name))

    def _expected_start(self, arguments):
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), mock.patch("time.time", lambda: self._clock.now):
            cli.main(["check", "--json", "--", *arguments])
        start = json.loads(printed.getvalue())["start"]
        return float("inf") if start is None else start - self._zero

    def _is_first_choice_free(self, entry):
        return self._free[entry.models[0]] >= entry.nodes

    def _observe(self):
        """Notes the starts, in the order in which the scheduler goes through the jobs."""
        self._clock.settle()
        jobs = self._client.jobs("job_state") if self._waiting else {}
        for name in [name for name in self._waiting if jobs[name]["job_state"] == "R"]:
            self._note_start(name)

    def _note_start(self, name):
        # The server stamps a job when the MoM has taken it, and the scheduler's calendar goes by that.
        wait_for(lambda: self._client.job(name, "stime"), f"the job {name} to start")
        exec_vnode = self._client.job(name, "exec_vnode")["exec_vnode"]
        position = self._waiting.pop(name)
        entry = self._entries[position]
        models = _MODEL.findall(exec_vnode)
        fate = self._fates[position]
        fate.started = self._now
        fate.vnodes = exec_vnode
        fate.free_when_started = self._is_first_choice_free(entry)
        fate.has_first_choice = set(models) == {entry.models[0]}
        self._free.subtract(models)
        self._models_of_running[name] = models
        heapq.heappush(self._events, (self._now + entry.seconds, _END, position, name))
