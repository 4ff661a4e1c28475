"""What qsub does to its options before any hook sees them, and undoing the harm.

Other folders use every module.
"""
