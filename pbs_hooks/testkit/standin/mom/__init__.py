"""The execution hosts: their hooks, and the jobs that they run."""
