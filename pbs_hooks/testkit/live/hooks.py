"""Waiting until a live server's MoMs have the hooks that the server has. PBS sends them when it finds time."""

import hashlib
from pathlib import Path
from typing import Dict, List, Sequence, Tuple

from .moms import Mom

_SUFFIXES = (".HK", ".PY", ".CF")


class HookDelivery:
    """Compares the hooks' files on the server with those on the MoMs."""

    def __init__(self, home: Path, moms: Sequence[Mom]) -> None:
        self._folder = home / "server_priv" / "hooks"
        self._resources = home / "server_priv" / "resourcedef"
        self._moms = moms
        self._delivered: List[Tuple[str, int]] = []

    def is_complete(self) -> bool:
        """Say whether every MoM has the same files as the server for the hooks that run on MoMs.

        The MoMs are asked only if the server's files have changed since the answer was last yes.
        """
        try:
            paths = filter(Path.is_file, [*self._folder.iterdir(), self._resources])
            state = sorted((str(path), path.stat().st_mtime_ns) for path in paths)
            if state != self._delivered:
                wanted = self._for_moms()
                if any(_of_site(mom.hook_files(), wanted) != wanted for mom in self._moms):
                    return False
        except FileNotFoundError:  # The server is just removing it.
            return False
        self._delivered = state
        return True

    def _for_moms(self) -> Dict[str, str]:
        """Return the checksum of each file that the server should send to the MoMs, by its name."""
        names = [path.stem for path in self._folder.glob("*.HK") if _is_the_moms(path)]
        files = [name + suffix for name in names for suffix in _SUFFIXES]
        paths = [path for path in map(self._folder.joinpath, files) if path.exists()]
        if paths and self._resources.exists() and self._resources.stat().st_size:
            paths.append(self._resources)
        return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def _is_the_moms(settings: Path) -> bool:
    lines = settings.read_text().splitlines()
    return "type=pbs" not in lines and any(line.startswith("event=") and "exec" in line for line in lines)


def _of_site(files: Dict[str, str], wanted: Dict[str, str]) -> Dict[str, str]:
    """Keep the checksums of those files on a MoM that are `wanted`, or that belong to a hook of the site's.

    PBS's own hooks are told apart by their names, which start with pbs.
    """
    own = (name for name in files if name in wanted or (name.endswith(_SUFFIXES) and name[:3].lower() != "pbs"))
    return {name: files[name] for name in own}
