import json
import sqlite3
from contextlib import closing

import duckdb
import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook

from weave_airflow.model.tables import Table
from weave_airflow.warehouse.gauge import Budget
from weave_airflow.warehouse.gauges.opening import open_gauge
from weave_airflow.warehouse.gauges.portable import PortableGauge

SKETCHING = ["postgres", "mysql", "sqlite", "duckdb"]


class Site:
    """A real database behind the connection "wh". "portable" is PostgreSQL, measured as an unknown engine is."""

    def __init__(self, kind, connect, connection, schema):
        self.kind, self.connect, self.connection, self.schema = kind, connect, connection, schema

    def quoted(self, name):
        mark = "`" if self.kind == "mysql" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def run(self, *statements):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            for statement in statements:
                cursor.execute(statement)
                rows = cursor.fetchall() if cursor.description else None
        return rows

    def numbers(self, count):
        """A source of rows with n from 1."""
        return {
            "mysql": f"(SELECT CAST(seq AS signed) AS n FROM seq_1_to_{count}) AS numbers",
            "sqlite": f"(WITH r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r LIMIT {count}) SELECT n FROM r)",
        }.get(self.kind, f"generate_series(1, {count}) AS numbers(n)")

    def fill(self, types, rows, name="t"):
        columns = ", ".join(f"{self.quoted(column)} {kind}" for column, kind in types.items())
        values = ", ".join("(" + ", ".join(map(self._literal, row)) + ")" for row in rows)
        table = self.quoted(name)
        options = " ENGINE=MyISAM" if self.kind == "mysql" and len(types) > 500 else ""
        inserts = [f"INSERT INTO {table} VALUES {values}"] if values else []
        self.run(f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} ({columns}){options}", *inserts)

    def gauge(self):
        return PortableGauge(PostgresHook("wh"), "postgres") if self.kind == "portable" else open_gauge("wh", None, [])

    def before(self, name="t", seconds=60):
        with closing(self.gauge()) as gauge:
            return gauge.before(Table("", "", self.schema, name), Budget(seconds))

    def after(self, name="t", seconds=60):
        with closing(self.gauge()) as gauge:
            return gauge.after(Table("", "", self.schema, name), Budget(seconds))

    def _literal(self, value):
        if value is None:
            return "NULL"
        if self.kind == "sqlite" and value in ("Infinity", "-Infinity"):
            return value.replace("Infinity", "9e999")
        return f"'{value}'" if isinstance(value, str) else str(value)


@pytest.fixture(scope="session")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def emptied_database(postgres, database):
    with postgres.connect(database) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO public")
    return database


@pytest.fixture
def define(monkeypatch):
    return lambda **connection: monkeypatch.setenv("AIRFLOW_CONN_WH", json.dumps(connection))


@pytest.fixture(params=[*SKETCHING, "portable"])
def site(request, tmp_path, define):
    kind, path = request.param, str(tmp_path / "warehouse.db")
    if kind == "sqlite":
        site = Site(kind, lambda: sqlite3.connect(path, isolation_level=None), {"host": path}, "main")
    elif kind == "duckdb":
        site = Site(kind, lambda: duckdb.connect(path), {"host": path}, "main")
    else:
        server = request.getfixturevalue("mariadb" if kind == "mysql" else "postgres")
        name = server.new_database() if kind == "mysql" else request.getfixturevalue("emptied_database")
        login, schema = ("root", name) if kind == "mysql" else ("postgres", "public")
        where = {"host": "127.0.0.1", "port": server.port, "login": login, "schema": name}
        site = Site(kind, lambda: server.connect(name), where, schema)
    site.connection["conn_type"] = "postgres" if kind == "portable" else kind
    define(**site.connection)
    return site


def on(*kinds):
    return pytest.mark.parametrize("site", kinds, indirect=True)
