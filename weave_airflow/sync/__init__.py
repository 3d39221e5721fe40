"""Adds missing dependencies to DAG files, for `weave sync` and the Sync Dependencies window."""
