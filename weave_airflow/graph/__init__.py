"""The deployment's graph of tables and columns: its store, and what is asked of it."""
