"""A stand-in for a one-host PBS server, which runs real hook scripts in this process."""

from .server import stand_in

__all__ = ["stand_in"]
