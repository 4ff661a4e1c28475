"""Making a job's choices (`pbs.same`, `else` and `ranks`), and checking afterwards that its vnodes honour them.

Other folders use `chunks`, `context`, `defaults`, `grouping`, `moves`, `plan`, `rules` and `spare`, and the guard
`placed` and `audit`.
"""
