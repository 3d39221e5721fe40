"""Frozen values that cross every layer."""
