"""The clients of the server: PBS's commands, and `pbs_ifl`."""
