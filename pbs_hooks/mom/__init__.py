"""The policies that run on execution hosts.

Each event starts a new Python there. So what a launch needs imports no library, nor even typing, re or json.
"""
