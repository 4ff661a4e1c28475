"""A period is one run of reading the server, deciding for each job, and applying that. Start at `period`.

The child of the periodic hook runs one after each interval, as `schedule` says. The writer hooks use `writer`.
"""
