"""What a person on call asks and does: why, what next, accept it, and whether a set of DAGs is ready."""
