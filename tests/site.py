"""A test site on either back end of the kit, with shorthands for what our tests do most."""

import collections
import json
import shlex
import shutil
import time

import pytest

from pbs_hooks.deploy.script import hook_script
from pbs_hooks.job.stored import StoredRequest
from pbs_hooks.state.folder import State
from pbs_hooks.state.records import Records
from pbs_hooks.testkit import HOOK, JOB, MGR_CMD_CREATE, MGR_CMD_SET, NODE, QUEUE, RSC, SERVER, TEST_USER
from placement.request.select import parse_select

PERIOD = 1
_RESOURCES = {"model": "string", "switch": "string", "bigmem": "boolean", "ngpus": "long"}


def hosts(model, number, ncpus, mem, **more):
    return {
        f"{model}{n}": dict(model=model, ncpus=ncpus, mem=mem, switch=f"sw{n}", **more) for n in range(1, number + 1)
    }


SMALL = {
    **hosts("san", 3, 16, "32gb"),
    **hosts("has", 3, 24, "128gb"),
    **hosts("bro", 3, 28, "128gb"),
    **{f"gpu1[{n}]": {"host": "gpu1", "model": "rom", "ncpus": 32, "mem": "256gb", "ngpus": 2} for n in (0, 1)},
}
SMALL["has3"].update(mem="512gb", bigmem=True)


class Site:
    """The scheduler checks `model` and `ngpus`, and not `switch`."""

    def __init__(self, server, cli, is_live):
        self.server, self.cli, self.is_live = server, cli, is_live
        self.state = server.home / "server_priv" / "nodefilter"
        shutil.rmtree(str(self.state), ignore_errors=True)
        self.sched_config = server.home / "sched_priv" / "sched_config"
        for name, kind in _RESOURCES.items():
            server.manager(MGR_CMD_CREATE, RSC, {"type": kind, "flag": "hn" if kind == "long" else "h"}, name)
        server.add_sched_resource("model", "ngpus")
        self.write("job.sh", "#!/bin/sh\nsleep 300\n")

    @property
    def size(self):
        """Of the small cluster, with each MoM's own vnode."""
        return len(SMALL) + len(self.server.hostnames)

    def write(self, name, text):
        (self.server.workdir / name).write_text(text)
        return self.server.workdir / name

    def add(self, vnodes):
        self.server.add_vnodes({name: available(own) for name, own in vnodes.items()})

    def change(self, vnode, **resources):
        self.server.manager(MGR_CMD_SET, NODE, available(resources), vnode)

    def qmgr(self, *lines):
        for line in lines:
            done = self.server.shell(f"qmgr -c {shlex.quote(line)}", "root")
            assert done.returncode == 0, done.stderr

    def queue(self, name, *vnodes, **attributes):
        opened = {"queue_type": "execution", "enabled": True, "started": True}
        self.server.manager(MGR_CMD_CREATE, QUEUE, {**opened, **attributes}, name)
        for vnode in vnodes:
            self.server.manager(MGR_CMD_SET, NODE, {"queue": name}, vnode)

    def install(self, **config):
        """Or upgrades. The keyword arguments are the config. The launch hook is slow, so it is off unless named."""
        path = self.write("site.json", json.dumps({"period": PERIOD, "environment": {"enabled": False}, **config}))
        status, _, error = self.cli("install", "--config", path)
        assert (status, error) == (0, ""), error
        return self

    def scheduling(self, on):
        self.server.manager(MGR_CMD_SET, SERVER, {"scheduling": on})

    def periodic(self, on):
        self.server.manager(MGR_CMD_SET, HOOK, {"enabled": on}, "nodefilter_periodic")
        self.server.sleep(0 if on else 1)

    def period(self, number=1):
        """Long enough for that many whole periods to begin and end, and for what they order to be written."""
        for _ in range(number):
            self._await_whole_period()
        self.server.sleep(2)

    def _await_whole_period(self):
        began = time.time()

        def has_passed():
            last = Records(State(self.state)).last_period()
            return last is not None and last.ended - last.seconds >= began

        self.until(has_passed, True)

    def run(self, line, user=TEST_USER):
        done = self.server.shell(line, user)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def refused(self, line, user=TEST_USER):
        """The message, without the names of the command and of nodefilter."""
        done = self.server.shell(line, user)
        assert done.returncode != 0, done.stdout
        return done.stderr.strip().partition(": ")[2].replace("nodefilter: ", "", 1)

    def qsub(self, options, user=TEST_USER):
        return self.run(f"qsub {options} job.sh", user)

    def refusal(self, options, user=TEST_USER):
        return self.refused(f"qsub {options} job.sh", user)

    def job(self, job):
        (attributes,) = self.server.status(JOB, id=job)
        return attributes

    def resources(self, job):
        prefix = "Resource_List."
        return {key[len(prefix) :]: value for key, value in self.job(job).items() if key.startswith(prefix)}

    def select(self, job):
        return self.resources(job)["select"]

    def stored(self, job):
        return StoredRequest.decode(self.resources(job)["nf_request"])

    def request(self, job):
        return self.stored(job).request

    def wait(self, job, **attributes):
        return self.server.expect(JOB, attributes, job)

    def vnodes(self, job):
        """Where the job starts, in the order of its chunks."""
        exec_vnode = self.wait(job, job_state="R")["exec_vnode"]
        return [part.strip("()").partition(":")[0] for part in exec_vnode.split("+")]

    def models(self, job):
        return {vnode[:3] for vnode in self.vnodes(job)}

    def ranks(self, job):
        """For each vnode of a job whose chunks span none."""
        each = []
        for chunk in self.wait(job, job_state="R")["schedselect"].split("+"):
            count, *fields = chunk.split(":")
            each += [int(dict(field.split("=") for field in fields).get("mpiprocs", 1))] * int(count)
        return collections.Counter(vnode for vnode, ranks in zip(self.vnodes(job), each) for _ in range(ranks))

    def fill(self, *vnodes):
        """Starts a plain job on all of each vnode."""
        job = self.qsub("-l select=" + "+".join(f"1:ncpus={SMALL[name]['ncpus']}:vnode={name}" for name in vnodes))
        self.wait(job, job_state="R")
        return job

    def tags(self):
        nodes = self.server.status(NODE)
        return {each["id"]: set(each.get("resources_available.nf_set", "").split(",")) - {""} for each in nodes}

    def admitted(self, job, chunk=0):
        """The vnodes that have all the strings and booleans that a chunk of the job asks for."""
        fields = dict(field.split("=") for field in self.select(job).split("+")[chunk].split(":") if "=" in field)
        asked = {key: value for key, value in fields.items() if key.startswith("nf_") or key in ("model", "bigmem")}
        return sorted(each["id"] for each in self.server.status(NODE) if _has_all(each, asked))

    def tag(self, job):
        return parse_select(self.select(job))[0].get("nf_set")

    def trail(self, job):
        """Our lines about the job in the server's log."""
        start = f";{job};nodefilter: "
        return [line.partition(start)[2] for line in self.server._backend.log() if start in line]

    def inject(self, hook, module, function, wrapper):
        """Has a hook call `wrapper` in place of a function of ours. That is the text of a lambda, which gets it."""
        top, _, launch = hook_script().rpartition("launch(pbs, ")
        package = launch.partition(",")[0][:-1] + "x'"
        owner, _, name = f"load({package}, {module!r}, sources, {str(self.state)!r}).{function}".rpartition(".")
        # PBS empties a script's globals after each event.
        wrapping = f"lambda real: lambda *given: ({wrapper})(real, *given)"
        lines = [
            f"owner = {owner}",
            "if not hasattr(owner, 'has_a_fault'):",
            "    owner.has_a_fault = True",
            f"    owner.{name} = eval({wrapping!r}, {{}})(owner.{name})",
            f"launch(pbs, {package}, sources)",
        ]
        script = self.write("faulty.py", top + "\n".join(lines) + "\n")
        self.qmgr(f"import hook {hook} application/x-python default {script}")

    def until(self, found, wanted):
        for _ in range(240):
            if found() == wanted:
                return
            self.server.sleep(0.25)
        pytest.fail(f"wanted {wanted}, got {found()}")


def _has_all(vnode, asked):
    return all(value in vnode.get(f"resources_available.{key}", "False").split(",") for key, value in asked.items())


def available(resources):
    return {f"resources_available.{key}": value for key, value in resources.items()}


def at(moment):
    """For qsub -a."""
    return time.strftime("%Y%m%d%H%M.%S", time.localtime(moment))
