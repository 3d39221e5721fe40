"""Weave's tables in Airflow's metadata database, and their migrations."""
