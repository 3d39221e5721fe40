"""psycopg 2 and 3."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.patching import around
from weave_airflow.observe.record import Record
from weave_airflow.observe.session import Session
from weave_airflow.observe.statements import Kind, Piece
from weave_airflow.observe.values import Place

_ACTIVE, _IN_TRANSACTION, _IN_ERROR = 1, 2, 3
# The parameters that say how the server is reached and trusted, and how names are looked up.
_KEPT = ("ssl", "gss", "krb", "channel_binding", "require", "options", "hostaddr", "passfile")


def kept_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name.startswith(_KEPT)}


class _Psycopg(Driver):
    def place(self, connection: Any) -> Place:
        info = connection.info
        options = kept_parameters(self.parameters(connection))
        return Place("postgres", info.host, info.port, info.dbname, info.user, info.password, options)

    def parameters(self, connection: Any) -> Mapping[str, Any]:
        return dict(connection.info.get_parameters())

    def is_open(self, connection: Any, session: Session) -> bool:
        return connection.info.transaction_status in (_ACTIVE, _IN_TRANSACTION, _IN_ERROR)

    def is_aborted(self, connection: Any, session: Session) -> bool:
        return bool(connection.info.transaction_status == _IN_ERROR)

    def text(self, connection: Any, sql: Any) -> str:
        if hasattr(sql, "as_string"):
            return str(sql.as_string(connection))
        # A template string's values are parameters, unless they are formatted as SQL.
        if hasattr(sql, "interpolations"):
            from psycopg.sql import as_string

            return as_string(sql, connection)
        return super().text(connection, sql)

    def on_cursor(self, record: Record, cursor: Any, *arguments: Any, **named: Any) -> None:
        self.sent(record, cursor.connection, arguments[0] if arguments else named.get("query", named.get("statement")))

    def cursor_failed(self, record: Record, cursor: Any, *rest: Any, **named: Any) -> None:
        self.failed(record, cursor.connection)


class _Psycopg2(_Psycopg):
    def parameters(self, connection: Any) -> Mapping[str, Any]:
        from psycopg2.extensions import parse_dsn

        # The password is obscured in it, and no option is there that the task left to its default.
        given = parse_dsn(connection.dsn)
        return {name: connection.info.dsn_parameters.get(name, value) for name, value in given.items()}

    def copied_from(self, record: Record, cursor: Any, file: Any, table: str, *rest: Any, **named: Any) -> None:
        self.sent(record, cursor.connection, f"INSERT INTO {_quoted(table)} VALUES (NULL)")

    def copied_to(self, record: Record, cursor: Any, file: Any, table: str, *rest: Any, **named: Any) -> None:
        self.sent(record, cursor.connection, f"SELECT 1 FROM {_quoted(table)}")

    def called(self, record: Record, cursor: Any, procname: str, *rest: Any, **named: Any) -> None:
        self.sent(record, cursor.connection, f"SELECT * FROM {procname}()")


class _Psycopg3(_Psycopg):
    def entered(self, record: Record, block: Any) -> None:
        self.session(record, block.connection).follow(Piece(Kind.SAVEPOINT, str(id(block))))

    def leaving(self, record: Record, block: Any, kind: Any, *rest: Any) -> None:
        if kind or block.force_rollback:
            self.session(record, block.connection).follow(Piece(Kind.ROLLBACK_TO, str(id(block))))

    def left(self, record: Record, block: Any, *rest: Any) -> None:
        self.session(record, block.connection).follow(Piece(Kind.RELEASE, str(id(block))))
        self.settle(record, block.connection)

    def copy_begins(self, record: Record, cursor: Any, statement: Any, *rest: Any, **named: Any) -> None:
        """It is sent as its block is entered, and committed no sooner than that is left."""
        self.session(record, cursor.connection).hear(self.text(cursor.connection, statement))

    def copy_ended(self, record: Record, copy: Any, kind: Any, *rest: Any) -> None:
        (self.failed if kind else self.settle)(record, copy.connection)

    def left_pipeline(self, record: Record, pipeline: Any, kind: Any, *rest: Any) -> None:
        (self.failed if kind else self.settle)(record, pipeline._conn)

    def pipeline_failed(self, record: Record, pipeline: Any, *rest: Any) -> None:
        self.failed(record, pipeline._conn)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def watch_psycopg2(module: Any) -> None:
    driver, cursor, connection = _Psycopg2(), module.extensions.cursor, module.extensions.connection
    driver.watch_statements(cursor, "execute")
    driver.watch_statements(cursor, "executemany", several=True)
    driver.watch_statements(cursor, "copy_expert")
    for name, observer in (
        ("copy_from", driver.copied_from),
        ("copy_to", driver.copied_to),
        ("callproc", driver.called),
    ):
        around(cursor, name, after=observer, failed=driver.cursor_failed)
    driver.watch_endings(connection)
    around(connection, "tpc_commit", after=driver.committed)
    for name in ("tpc_rollback", "reset", "set_isolation_level"):
        around(connection, name, after=driver.rolled_back)


def watch_psycopg3(module: Any) -> None:
    driver = _Psycopg3()
    for owner, name in ((module.Cursor, "execute"), (module.Cursor, "executemany"), (module.ServerCursor, "execute")):
        driver.watch_statements(owner, name)
    for owner in (module.AsyncCursor, module.AsyncServerCursor):
        for name in vars(owner).keys() & {"execute", "executemany"}:
            around(owner, name, after=driver.on_cursor, failed=driver.cursor_failed)
    for prefix, enter, leave in (("", "__enter__", "__exit__"), ("Async", "__aenter__", "__aexit__")):
        connection, cursor, block, copy, pipeline = (
            getattr(module, prefix + name) for name in ("Connection", "Cursor", "Transaction", "Copy", "Pipeline")
        )
        driver.watch_endings(connection)
        around(connection, "tpc_commit", after=driver.committed)
        around(connection, "tpc_rollback", after=driver.rolled_back)
        around(cursor, "stream", after=driver.on_cursor)
        around(cursor, "copy", after=driver.copy_begins)
        around(copy, leave, after=driver.copy_ended, failed=driver.cursor_failed)
        around(block, enter, after=driver.entered)
        around(block, leave, before=driver.leaving, after=driver.left, failed=driver.cursor_failed)
        around(pipeline, leave, after=driver.left_pipeline, failed=driver.pipeline_failed)
