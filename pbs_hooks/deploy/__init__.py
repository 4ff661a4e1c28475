"""Bundling, installing, removing and examining the hooks. None of this ships inside one.

The command uses `bundle`, `install`, `uninstall`, `doctor`, `status` and `report`.
"""
