"""What the load operators and their run policy decide, and the SQL that they send."""
