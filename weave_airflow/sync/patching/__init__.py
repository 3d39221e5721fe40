"""Finds a patch to a DAG file, and proves it by loading the file."""
