"""Which vnodes a request can use. No I/O. Only the names in `__all__` are public."""

from placement.vnodes.inventory import Inventory

__all__ = ["Inventory"]
