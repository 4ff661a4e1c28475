"""Whether the server lives through ten minutes of traffic while something is wrong with the period."""

import argparse
import time

from pbs_hooks.deploy.script import hook_script
from pbs_hooks.names import HOOKS, PERIODIC_HOOK

from .clusters import vnodes
from .live import bench

TRAFFIC = ["-l select=1", "-l select=1:node_filter=ncpus.ge.24", "-l select=1:node_filter=host!=san00000{n}"]


def odd_job(site):
    site.shell(["qsub -h -l 'select=2:node_filter=model==pbs.same.a[/chunk=9/]' -- /bin/true"])


def broken_config(site):
    for name in HOOKS:
        site.server.import_hook_config(name, "{")


def exception(site):
    """In each period for the first half of the time, and then in our code as it loads."""
    _import_with(site, "        view = self._read(extent)\n", "        view = [][0]\n")
    return lambda: _import_with(site, "import lark\n", "import lurk\n")


def _import_with(site, text, faulty):
    if text not in hook_script():
        raise SystemExit(f"the hook no longer has: {text}")
    script = hook_script().replace(text, faulty).replace("(pbs, '_nodefilter_", f"(pbs, '_nodefilter_{len(text)}")
    (site.server.workdir / "faulty.py").write_text(script)
    site.qmgr(f"import hook {PERIODIC_HOOK} application/x-python default {site.server.workdir}/faulty.py")


FAULTS = {fault.__name__: fault for fault in (odd_job, broken_config, exception)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=FAULTS)
    options = parser.parse_args()
    with bench() as site:
        site.declare(vnodes(200))
        site.install(period=2)
        server, since, began = site.server_id(), site.log_size(), time.time()
        halfway = FAULTS[options.fault](site)
        answers = []
        while time.time() - began < 600:
            lines = [f"qsub -k oe -R oe {each.format(n=len(answers) % 10)} -- /bin/true" for each in TRAFFIC]
            answers += site.shell([*lines, "sleep 1"]).splitlines()
            if halfway and time.time() - began > 300:
                halfway, _ = None, halfway()
        log = site.log(since=since)
        print(f"{options.fault}: the server is the same process: {site.server_id() == server and site.count() >= 0}.")
        print(
            f"  {sum(each[0].isdigit() for each in answers):,} jobs accepted, {log.count(';Job Run'):,} run,", end=" "
        )
        print(f"{log.count('periodic hook has failed') + log.count('nodefilter failed')} failures logged")


if __name__ == "__main__":
    main()
