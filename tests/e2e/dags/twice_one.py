"""One of two files that define the same DAG."""

from airflow.sdk import DAG

dag = DAG("twice")
