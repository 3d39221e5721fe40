"""Each DAG's scheduled events, and the cluster jobs that fire them."""
