"""Why a job can run or cannot, in words and tables.

Other folders use `explanation`, `hints`, `start`, `tables`, `typos` and `unplaced`.
"""
