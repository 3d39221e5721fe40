"""Imports DAG files, with no metadata database."""
