"""What runs on execution hosts. Root writes down what a job has, and code that runs as the job's owner reads it.

Each event and each launch starts a new Python there, so this code uses only the standard library, and little of that:
importing `re` or `json` takes longer than all the work of a job's start.
"""
