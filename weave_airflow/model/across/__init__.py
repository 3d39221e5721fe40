"""What joins one DAG to others."""
