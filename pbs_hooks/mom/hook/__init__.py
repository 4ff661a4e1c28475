"""The code that PBS runs as root on an execution host. Nothing else in `mom/` sees the `pbs` module."""
