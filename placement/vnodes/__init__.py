"""What the vnodes are: their resources, the indexes that match a filter, and their kinds.

Other folders use `inventory`, `bitset`, `table`, `definitions`, `kinds`, `classes` and `folding`.
"""
