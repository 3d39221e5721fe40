"""Reads Airflow's metadata database into the model."""
