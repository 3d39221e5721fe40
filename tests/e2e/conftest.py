"""One running Airflow for the end-to-end tests: PostgreSQL metadata, and per-DAG permissions through FAB."""

import shutil
from pathlib import Path

import pytest

from tests.support.homes import FAB, SELDOM, command, new_home
from tests.support.kubernetes import connection, kubeconfig
from tests.support.servers import free_port

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def warehouse(postgres):
    return postgres.new_warehouse()


@pytest.fixture(scope="module")
def metadata_database(postgres):
    return postgres.new_database()


@pytest.fixture(scope="module")
def airflow(postgres, metadata_database, warehouse, tmp_path_factory):
    config = {
        "core": {"auth_manager": FAB},
        "database": {"sql_alchemy_conn": postgres.url(metadata_database)},
        "dag_processor": SELDOM | {"refresh_interval": 10},
        "weave": {
            "cluster_retry_seconds": 8,
            "scan_schedule": "none",
            "shard_size": 15,
            "family_timeout_seconds": 300,
            "fallback_users": "ann",
        },
    }
    airflow = new_home(tmp_path_factory.mktemp("e2e"), config)
    shutil.copytree(HERE / "dags", airflow.dags, dirs_exist_ok=True)
    (airflow.home / "config").mkdir()
    shutil.copy(HERE / "faults.py", airflow.home / "config" / "airflow_local_settings.py")
    airflow.env["AIRFLOW_CONN_WH"] = postgres.connection(warehouse)
    airflow.env["AIRFLOW_VAR_API_PASSWORD"] = "hunter2"
    airflow.env["AIRFLOW_CONN_DOWN"] = connection(kubeconfig(f"https://127.0.0.1:{free_port()}", "token"))
    airflow.run("db", "migrate")
    command(airflow, "weave", "init")
    command(airflow, "python", HERE / "make_users.py", airflow.password)
    try:
        airflow.start()
        airflow.sign_in("ann").wait_for_dags("weave", "nightly", "impostor", "sql_reader")
        yield airflow
    finally:
        airflow.stop()


@pytest.fixture(scope="module")
def ann(airflow):
    return airflow.sign_in("ann")


@pytest.fixture(scope="module")
def bob(airflow):
    return airflow.sign_in("bob")


@pytest.fixture(scope="module")
def nia(airflow):
    """She may read the DAG "nightly" and no other."""
    return airflow.sign_in("nia")
