"""Alerts: when an incident has ended, how a message reads, and how it leaves Airflow."""
