"""The guarded loads and their run policy."""
