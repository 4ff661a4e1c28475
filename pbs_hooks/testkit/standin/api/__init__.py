"""The `pbs` module: what a hook sees, and what it may change."""
