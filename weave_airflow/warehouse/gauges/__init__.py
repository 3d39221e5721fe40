"""Measures tables with SQL that the engine runs. No row comes into the worker."""
