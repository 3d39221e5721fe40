"""Sees what a running task really reads and writes.

What `watching` imports also runs in a task's virtualenv, so it needs nothing but the standard library and wrapt.
"""
