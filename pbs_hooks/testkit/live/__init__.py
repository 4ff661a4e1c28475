"""The back end that drives a real PBS server, on this host."""

from .server import Unfit, live_server

__all__ = ["Unfit", "live_server"]
