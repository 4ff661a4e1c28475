"""Where PBS calls us: `launcher` is the top of the script, and `handlers` has a function for each event.

Only `event` knows the objects of PBS's own module. `deploy` ships this folder as text.
"""
