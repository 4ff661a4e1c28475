"""What `bundle` takes from `server/run_wait.py`."""

from pbs_hooks.server.run_wait import PBS_DEFAULT, RUN_WAIT, run_wait_commands

__all__ = ["PBS_DEFAULT", "RUN_WAIT", "run_wait_commands"]
