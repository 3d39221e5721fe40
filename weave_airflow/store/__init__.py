"""Weave's own tables, in Airflow's metadata database."""
