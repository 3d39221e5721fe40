"""Patches that add dependencies to DAG files."""
