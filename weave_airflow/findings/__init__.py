"""Stores findings, and shows them to each reader."""
