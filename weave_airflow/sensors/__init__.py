"""The sensors of Weave's own DAG."""

from weave_airflow.sensors.schedule import ScheduleSensor

__all__ = ["ScheduleSensor"]
