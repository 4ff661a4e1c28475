"""The execution host: its hooks, and the jobs that it runs."""
