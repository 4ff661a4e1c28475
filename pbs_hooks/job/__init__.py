"""What a job should become, worked out in one place for admission, the period and the dry run.

A `record` has all that we know of a job. `decide` says what it should become, and `patch` which attributes make it so.
`bound` makes the choices that the scheduler cannot be left, and `asking` writes a job for an autoscaler.
"""
