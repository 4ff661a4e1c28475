"""Saying a filter in terms that the scheduler understands: plain resources, or else one tag.

A decision uses `compiler`, and admission finds a tag in the `tagging`. Only the period gives out new tags, through
`allocator` and within the `quota`. `ahead` has those that are written before any job asks, and `pieces` serves a
reservation that has none.
"""
