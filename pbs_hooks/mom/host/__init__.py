"""What this machine has: its processors, its GPUs, and what PBS's cgroups hook has given to a job."""
