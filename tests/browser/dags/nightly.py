"""The one DAG that nia may read."""

from airflow.sdk import DAG, task

with DAG("nightly", tags=["finance"]):

    @task
    def load(dag_run=None):
        if dag_run.conf.get("fail"):
            raise RuntimeError("the feed is late")

    load()
