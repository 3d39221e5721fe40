import json
import sqlite3
import textwrap
from contextlib import closing

import pytest

from weave_airflow.services.check import check_path

HEADER = """\
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseOperator, Param, TaskGroup, task
def sql(task_id, text, conn_id="wh", **more):
    return SQLExecuteQueryOperator(task_id=task_id, sql=text, conn_id=conn_id, **more)
"""


class Project:
    """A folder of DAG files, judged as `weave check` judges it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, body, dag_id="sales", arguments=""):
        source = f"{HEADER}with DAG({dag_id!r}, {arguments}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        (self.folder / f"{dag_id}.py").write_text(source)
        return self

    def tasks(self, edges="", dag_id="sales", **statements):
        lines = [f"{task_id} = sql({task_id!r}, {text!r})" for task_id, text in statements.items()]
        return self.write("\n".join([*lines, edges]), dag_id)

    def report(self, offline=False, dialect="postgres"):
        return check_path(self.folder, offline=offline, dialect=dialect).report

    def said(self, rule, **options):
        return [finding for finding in self.report(**options).findings if finding.rule == rule]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "dags").mkdir()
    return Project(tmp_path / "dags")


class Warehouse:
    def __init__(self, dialect, connect, connection):
        self.dialect, self.connect, self.connection = dialect, connect, connection

    def run(self, *statements):
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.cursor()
                cursor.execute(statement)
                rows = cursor.fetchall() if cursor.description else None
        return rows


def open_warehouse(request, dialect, tmp_path, monkeypatch):
    if dialect == "sqlite":
        path = tmp_path / "warehouse.db"
        warehouse = Warehouse(dialect, lambda: sqlite3.connect(path, isolation_level=None), {"host": str(path)})
    else:
        server = request.getfixturevalue("postgres" if dialect == "postgres" else "mariadb")
        name, login = server.new_database(), "postgres" if dialect == "postgres" else "root"
        where = {"host": "127.0.0.1", "port": server.port, "login": login, "schema": name}
        warehouse = Warehouse(dialect, lambda: server.connect(name), where)
    warehouse.connection["conn_type"] = dialect
    monkeypatch.setenv("AIRFLOW_CONN_WH", json.dumps(warehouse.connection))
    warehouse.run(
        "CREATE TABLE feed (id integer PRIMARY KEY, amt numeric(10, 2), day date)",
        "CREATE TABLE sales (id integer PRIMARY KEY, amt numeric(10, 2), day date)",
        "INSERT INTO feed VALUES (1, 5, '2026-01-01')",
    )
    return warehouse


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def warehouse(request, tmp_path, monkeypatch):
    """The connection "wh", on each real engine, with the tables feed and sales."""
    return open_warehouse(request, request.param, tmp_path, monkeypatch)


@pytest.fixture
def pg(request, tmp_path, monkeypatch):
    return open_warehouse(request, "postgres", tmp_path, monkeypatch)
