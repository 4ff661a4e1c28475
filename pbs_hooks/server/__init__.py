"""Asking and telling PBS, through its commands or its IFL library, and reading what it prints.

Other folders use every module.
"""
