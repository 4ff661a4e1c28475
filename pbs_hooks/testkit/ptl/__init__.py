"""Runs tests that were written for PTL, the PBS Test Library, on either back end. `pytest --ptl` turns it on.

`namespace.py` has what such a test imports, and `plugin.py` ties it to pytest.
"""
