"""What fits, and whether it fits now: the cluster as the scheduler sees it, its queues and its load.

Other folders use `bisection`, `cluster`, `queues`, `fit`, `first_fit`, `packing`, `load` and `user_cap`.
"""
