"""Public hooks on the stand-in and on this host's test server: python -m benchmarks.outside_hooks FOLDER [WORD]

FOLDER has a clone of each repository in `outside_cases.py`, as OWNER/NAME. WORD picks the paths that have it.
"""

import collections
import contextlib
import re
import sys
import tempfile
from pathlib import Path

from pbs_hooks.testkit import HOOK, JOB, MGR_CMD_SET, NODE, ROOT_USER, SERVER, NotModelled, PbsServer
from pbs_hooks.testkit.live import live_server
from pbs_hooks.testkit.standin import stand_in

from .outside_cases import CASES

SCRIPT = "env | grep -E '^(TORQUE_|PBS_(RESC|NUM|NCPUS|NGPUS|SMT|NTHREADS))' | sort\n"
# These tell of the moment or of the machine, or are PBS's own bookkeeping.
NOT_COMPARED = re.compile(
    r".*time$(?<!walltime)(?<!Execution_Time)|session_id|jobdir|queue_rank|queue_type|Stageout_status|history_timestamp"
    r"|resources_used\.(cpu.*|v?mem|walltime)|Variable_List\.PBS_O_(PATH|SHELL|LANG|MAIL|TZ)"
    r"|last_.*|license|resources_assigned\..*|in_multivnode_host|Submit_arguments"
)
VERDICT = re.compile(r"\w+ (request rejected by 'outside'|hook 'outside' encountered an exception)")
SECONDS_TO_SETTLE = 5


class Observer:
    """Tries one case on one back end, and notes all that is to be compared."""

    def __init__(self, backend, case, folder):
        self.backend = backend
        self.server = PbsServer(backend)
        self.case = case
        self.path = folder / case.path
        self.seen = {}

    def filled(self, text):
        return text.replace("{home}", str(self.server.home)).replace("{work}", str(self.server.workdir))

    def observe(self):
        server = self.server
        with contextlib.ExitStack() as stack:
            self.prepare(stack)
            before = self.objects(NODE)
            self.install()
            for number, command in enumerate(self.case.commands):
                self.give(f"command {number}", command)
            if self.case.event == "exechost_startup":
                server.restart_mom()
            server.sleep(0 if self.case.commands else SECONDS_TO_SETTLE)
            self.seen.update({key: text for key, text in self.objects(NODE).items() if before.get(key) != text})
            self.seen.update({key: text for key, text in self.objects(SERVER).items() if "resources_default" in key})
            self.seen.update(self.objects(JOB))
            if not self.case.commands or "exec" in self.case.event:
                verdicts = {found.group() for found in map(VERDICT.search, self.backend.log()) if found}
                self.seen["verdicts"] = ", ".join(sorted(verdicts))
        return {self.plain(key): self.masked(key, text) for key, text in self.seen.items()}

    def prepare(self, stack):
        server = self.server
        for line in ["set server job_history_enable=true", *self.case.qmgr]:
            done = self.backend.run(["qmgr", "-c", line], ROOT_USER)
            if done.returncode:
                raise SystemExit(f"{line}: {done.stderr}")
        (server.workdir / "job.sh").write_text(SCRIPT)
        for name, text in self.case.files.items():
            (server.home / name).write_text(text)
            (server.home / name).chmod(0o700)
            stack.callback((server.home / name).unlink)
        for name, text in self.case.fakes.items():
            server.fake_command(self.filled(name), text)

    def install(self):
        case = self.case
        attributes = {"event": case.event, "enabled": False, **({"freq": 2} if "periodic" in case.event else {})}
        self.server.create_import_hook("outside", attributes, self.path.read_text(encoding="utf-8"))
        if case.config:
            text = case.config if case.config.startswith("{") else (self.path.parent / case.config).read_text()
            self.server.import_hook_config("outside", self.filled(text))
        self.server.manager(MGR_CMD_SET, HOOK, {"enabled": True}, "outside")

    def give(self, label, command):
        server = self.server
        last = [job["id"] for job in server.status(JOB)][-1:]
        done = self.backend.run(command.replace("{job}", "".join(last)).split(), "pbsuser")
        self.seen[label] = done.stderr.strip() or "accepted"
        if " -o out " not in command or done.returncode:
            return
        with contextlib.suppress(AssertionError):
            server.expect(JOB, {"job_state": "F"}, done.stdout.strip(), max_attempts=8 * SECONDS_TO_SETTLE)
        output = server.workdir / "out"
        for line in output.read_text().splitlines() if output.exists() else ():
            self.seen[f"{label} output.{re.split('[=:]', line)[0].strip()}"] = line
        if output.exists():
            output.unlink()

    def objects(self, kind):
        """Jobs go by their position, as a real server also uses up numbers for those that it refuses."""
        found = {}
        for number, each in enumerate(self.server.status(kind)):
            name = each.pop("id")
            variables = (pair.partition("=") for pair in each.pop("Variable_List", "").split(",") if pair)
            each.update({f"Variable_List.{key}": value for key, _, value in variables})
            label = f"{kind} {number if kind == JOB else name}"
            found.update({f"{label} {key}": text for key, text in each.items() if not NOT_COMPARED.fullmatch(key)})
        return found

    def plain(self, text):
        text = text.replace(str(self.server.workdir), "WORK").replace(self.server.hostname, "HOST")
        return re.sub(r"\b\d+(?=\.HOST)|(?<=\.[oe])\d+$|(?<=Job run at )[\w ]+:\d\d", "N", text)

    def masked(self, key, text):
        is_port = key.endswith(" interactive")
        if key.endswith(" comment") and text.startswith("Not Running") and "PBS Error" not in text:
            return None  # The stand-in does not have the scheduler's reasons.
        return "set" if is_port or key.endswith(tuple(self.case.varying)) else self.plain(text)


def observed(backend, case, folder):
    with tempfile.TemporaryDirectory(prefix="pbs-test-") as scratch, backend(Path(scratch)) as server:
        return Observer(server, case, folder).observe()


def compare(case, folder):
    """The outcome, and the lines that explain it."""
    try:
        ours = observed(stand_in, case, folder)
    except NotModelled as error:
        return "not modelled", [error.args[0]]
    real = observed(live_server, case, folder)
    keys = [key for key in sorted({*ours, *real}) if ours.get(key) != real.get(key)]
    lines = [f"{key}: {ours.get(key)!r} on the stand-in, {real.get(key)!r} on PBS" for key in keys]
    return ("different", lines) if lines else ("same", [f"{len(real)} values"])


def main():
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    folder = Path(sys.argv[1]).resolve()
    outcomes = collections.defaultdict(list)
    for case in (case for case in CASES if "".join(sys.argv[2:]) in case.path):
        outcome, lines = compare(case, folder) if (folder / case.path).exists() else ("missing", [])
        outcomes[case.path].append(outcome)
        print(f"{outcome}: {case.path} ({case.event})", *lines, sep="\n    ", flush=True)
    print("runs:", dict(collections.Counter(each for own in outcomes.values() for each in own)))
    print(f"hooks: {len(outcomes)}, the same in every run: {sum(set(own) == {'same'} for own in outcomes.values())}")


if __name__ == "__main__":
    main()
