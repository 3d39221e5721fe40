"""Queries of Airflow's own tables."""
