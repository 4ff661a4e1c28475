"""The period: it reads the server, decides on marks, tags and bindings, and applies that. Start at `period`.

The hooks use `schedule`, `writer`, `lifetime` and `lock`. `doctor` runs `reviews` and `allocation` to compare.
"""
