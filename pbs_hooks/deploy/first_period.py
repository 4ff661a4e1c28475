"""What an install does until the period has taken over."""

import shutil
from typing import Optional

from nodefilter import Error
from pbs_hooks.config import Config
from pbs_hooks.server.commands import Commands
from pbs_hooks.server.vnode_state import load_with
from pbs_hooks.state import files
from pbs_hooks.state.folder import State
from pbs_hooks.state.live import read_live
from pbs_hooks.state.snapshot import Snapshot
from placement.tags.tagging import Tagging

from .steps import polls

_TAGGING_SECONDS = 30
_VNODES_PER_SECOND = 100


def write_snapshot(commands: Commands, state: State, is_upgrade: bool) -> None:
    """Write a first snapshot, unless an upgrade finds one that it can read.

    What no periodic hook has kept up is not to be trusted.
    """
    shutil.rmtree(str(state.folder / "code" if is_upgrade else state.folder), ignore_errors=True)
    try:
        state.snapshot()
    except Error:
        live = read_live(commands)
        state.save(Snapshot(live.cluster, Tagging(), load_with(live.nodes, live.cluster)))


def await_tags(state: State, config: Config) -> Optional[str]:
    """Wait until a period has taken up the config, and the vnodes have their tags.

    From then on a filter on hardware waits for nothing, and plain jobs keep to what the site asks of them.
    """
    for path in set(state.folder.glob("snapshot*")) - {state.snapshot_file}:
        files.remove(path)
    for _ in polls(_TAGGING_SECONDS + state.snapshot().cluster.inventory.size / _VNODES_PER_SECOND):
        snapshot = state.snapshot()
        has_tags = config.tags_ahead(snapshot.cluster).keys() <= set(snapshot.tagging.tags.values())
        if has_tags and state.has_published(config):
            return None
    state.publish(config, state.snapshot().cluster)
    return "  Warning: some have none yet. Run: nodefilter doctor"
