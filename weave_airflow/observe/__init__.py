"""Sees what a running task really reads and writes."""
