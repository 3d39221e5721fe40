"""Reads SQL with sqlglot, which finds tables well and is no judge of whether SQL is valid."""
