"""Measures the tables that a task writes, and keeps the figures."""
