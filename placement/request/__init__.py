"""What a job asks for: one type and one parser each for `select`, `place` and `exec_vnode`, and our keys in them.

Other folders use every module. `select_text` and `exec_vnode` also run on execution hosts.
"""
