"""Renders and parses each task's SQL, and finds its tables."""
