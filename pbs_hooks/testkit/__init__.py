"""A stand-in PBS server that runs real hook scripts. It is internal, and may change in any release.

Apart from `fixture`, it needs only the standard library, so it also runs under `python -I -S`.
"""
