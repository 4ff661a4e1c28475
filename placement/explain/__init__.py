"""Why a job can run or cannot, in words and tables.

Other folders use `explanation` and `tables`.
"""
