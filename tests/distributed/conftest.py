"""Airflow under a URL prefix, on PostgreSQL, with Celery, Redis, a custom XCom backend and two workers.

Each worker has a home of its own, with neither the metadata database's address nor the API's signing key.
"""

import shutil

import pytest

from tests.support.homes import ROOT, command
from tests.support.servers import Postgres, free_port, redis
from weave_airflow.demo.local_airflow import LocalAirflow

WORKERS = ("one", "two")


class Cluster:
    def __init__(self, folder, metadata, broker, warehouse_url):
        self.metadata, self.gates = metadata, folder / "gates"
        self.airflow = airflow = LocalAirflow(folder / "servers", free_port())
        airflow.url += "/airflow"
        self.xcom = folder / "xcom"
        for each in (self.gates, self.xcom):
            each.mkdir()
        shared = {
            "core": {
                "executor": "CeleryExecutor",
                "dags_folder": airflow.dags,
                "execution_api_server_url": f"{airflow.url}/execution/",
                "xcom_backend": "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend",
            },
            "common.io": {"xcom_objectstorage_path": self.xcom.as_uri(), "xcom_objectstorage_threshold": 0},
            "celery": {"broker_url": broker, "result_backend": broker, "worker_concurrency": 1},
            "weave": {"scan_schedule": "none", "shard_size": 8},
        }
        own = {
            "database": {"sql_alchemy_conn": metadata.url("postgres")},
            "scheduler": {
                "task_instance_heartbeat_timeout": 30,
                "task_instance_heartbeat_timeout_detection_interval": 2,
            },
        }
        airflow.configure(shared | own, {"ann": "admin"})
        airflow.env["AIRFLOW_CONN_WH"] = warehouse_url
        for name in ("pipelines.py", "sql_pipelines.py"):
            shutil.copy(ROOT / "tests" / "e2e" / "dags" / name, airflow.dags)
        self.workers = {name: LocalAirflow(folder / name, free_port()) for name in WORKERS}
        for name, worker in self.workers.items():
            worker.configure(shared, {})
            worker.env |= {"AIRFLOW_CONN_WH": warehouse_url, "WORKER": name, "GATES": str(self.gates)}
            (worker.home / "config").mkdir()
            shutil.copy(
                ROOT / "tests" / "distributed" / "gates.py", worker.home / "config" / "airflow_local_settings.py"
            )

    def start(self):
        self.airflow.run("db", "migrate")
        command(self.airflow, "weave", "init")
        for name in self.workers:
            self.start_worker(name)
        self.airflow.start()

    def start_worker(self, name):
        self.workers[name].spawn("celery", "worker", "--skip-serve-logs", "--celery-hostname", name, "--without-mingle")

    def stop(self):
        for each in (*self.workers.values(), self.airflow):
            each.stop()


@pytest.fixture(scope="package")
def cluster(postgres, tmp_path_factory):
    folder, warehouse = tmp_path_factory.mktemp("cluster"), postgres.new_warehouse()
    with Postgres() as metadata, redis(folder) as broker:
        cluster = Cluster(folder, metadata, broker, postgres.connection(warehouse))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.stop()


@pytest.fixture(scope="package")
def ann(cluster):
    ann = cluster.airflow.sign_in("ann")
    ann.wait_for_dags("weave", "nightly", "sql_reader")
    return ann
