"""Compiling the vnodes that a filter matches to marks or a tag.

Admission uses `compiler` and `marking`. Only the period gives out new ones, through `allocator`, `pool` and `tags`.
"""
