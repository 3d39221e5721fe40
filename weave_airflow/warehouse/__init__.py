"""One adapter for each SQL engine. None of them writes, or runs a statement of the user's."""
