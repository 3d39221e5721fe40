"""Weave reads an Airflow deployment and says what is wrong, and what it could not check."""
