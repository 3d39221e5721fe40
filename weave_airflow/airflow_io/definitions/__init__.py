"""What a DAG's tasks say that they do, read from DAG objects or from Airflow's stored copy."""
