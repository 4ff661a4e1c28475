"""The pytest fixture `stand_in`: an empty stand-in server whose commands `nodefilter install` can reach."""

import shlex
from pathlib import Path
from typing import Iterator, Optional

import pytest

from ..qsub import read_options, requested_resources
from .objects import StandInJob
from .server import StandIn


class StandInWithQsub(StandIn):
    def qsub(self, line: str, script: str = "", user: str = "alice", start: Optional[int] = None) -> StandInJob:
        """`line` has qsub's arguments as typed in a shell. Only its `-l` and `-q` options have an effect."""
        arguments = shlex.split(line)
        return self.submit(
            requested_resources(arguments, script),
            arguments,
            user,
            start,
            dict(read_options(arguments)[0]).get("-q", ""),
        )


@pytest.fixture
def stand_in(tmp_path: Path) -> Iterator[StandInWithQsub]:
    server = StandInWithQsub(tmp_path)
    with server.serving_commands():
        yield server
