"""The demo: a real Airflow on loopback, and a pipeline with planted faults."""
