"""Installing nodefilter on a test's server, so that a site's own hook can be tested beside it."""

import functools
import json
import tempfile
from pathlib import Path
from typing import Mapping
from unittest import mock

from .backend import Backend

_POLL_SECONDS = 0.25


def install_nodefilter(backend: Backend, config: Mapping[str, object]) -> None:
    """Take the steps of `nodefilter install`, with this config."""
    # pytest loads the kit for every run, and most runs need none of this.
    from pbs_hooks.config import read_config
    from pbs_hooks.deploy import steps
    from pbs_hooks.deploy.install import install_steps

    checked = read_config(json.dumps(config))
    # The installer waits for the periodic hooks, which the stand-in runs only while its clock moves.
    let_hooks_run = functools.partial(backend.sleep, _POLL_SECONDS)
    with tempfile.TemporaryDirectory(prefix="nodefilter-") as scratch, mock.patch.object(steps, "pause", let_hooks_run):
        for step in list(install_steps(steps.local_server(), checked, Path(scratch))):
            step.run()
