"""The connection "wh" on each engine that Weave's operators write to."""

import json
import sqlite3
from contextlib import closing
from functools import partial

import duckdb

ENGINES = ["postgres", "sqlite", "duckdb"]


class Warehouse:
    """Holds no connection between calls, so that a task can open a DuckDB file."""

    def __init__(self, dialect, request, folder, monkeypatch):
        self.dialect = dialect
        if dialect == "postgres":
            server = request.getfixturevalue("postgres")
            name = server.new_database()
            self.connect = lambda: server.connect(name)
            self.connection = {"host": "127.0.0.1", "port": server.port, "login": "postgres", "schema": name}
        else:
            path = str(folder / f"warehouse.{dialect}")
            opener = partial(sqlite3.connect, isolation_level=None) if dialect == "sqlite" else duckdb.connect
            self.connect, self.connection = partial(opener, path), {"host": path}
        self.connection["conn_type"] = dialect
        monkeypatch.setenv("AIRFLOW_CONN_WH", json.dumps(self.connection))

    def run(self, *statements):
        """Gives the rows of the last."""
        with closing(self.connect()) as connection:
            for statement in statements:
                cursor = connection.execute(statement)
                rows = cursor.fetchall() if cursor.description else None
        return rows
