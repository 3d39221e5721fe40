"""What a command line does to tables, as far as reading it can tell."""
