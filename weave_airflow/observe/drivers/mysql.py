"""mysqlclient and PyMySQL, at their cursors, where a statement does not yet hold its values."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.patching import around
from weave_airflow.observe.record import Record
from weave_airflow.observe.session import Session
from weave_airflow.observe.statements import Kind, Piece
from weave_airflow.observe.values import Place

_DEADLOCK = 1213


def place_of(given: Mapping[str, Any]) -> Place:
    """Takes a driver's arguments, or a client's options."""

    def text(*names: str) -> str | None:
        return next((os.fsdecode(given[name]) for name in names if given.get(name)), None)

    options = {name: value for name, value in given.items() if name.startswith(("ssl", "unix_socket")) and value}
    if not isinstance(options.get("ssl", True), dict | bool):
        options["ssl_context"] = options["ssl"] = True  # which Weave's own driver refuses, as it cannot honour it
    where = (text("host") or "localhost", int(given.get("port") or 3306), text("database", "db"))
    return Place("mysql", *where, text("user"), text("password", "passwd"), options)


class _MySql(Driver):
    uses_sockets = True

    def __init__(self, positional: tuple[str, ...]) -> None:
        super().__init__()
        self._positional = positional
        # mysqlclient does not keep them.
        self._arguments: WeakKeyDictionary[Any, dict[str, Any]] = WeakKeyDictionary()

    def opening(self, record: Record, connection: Any, *arguments: Any, **named: Any) -> None:
        self._arguments[connection] = dict(zip(self._positional, arguments, strict=False)) | named

    def session(self, record: Record, connection: Any) -> Session:
        given = self._arguments.get(connection)
        if given is None or given.get("read_default_file") or given.get("read_default_group"):
            record.miss("it uses a MySQL connection that was opened before it began, or from an option file")
            return Session(Record(), Place("mysql"))
        return super().session(record, connection)

    def place(self, connection: Any) -> Place:
        return place_of(self._arguments[connection])

    def is_open(self, connection: Any, session: Session) -> bool:
        return session.is_explicit or not connection.get_autocommit()

    def failed(self, record: Record, connection: Any, *rest: Any, **named: Any) -> None:
        if not connection.open or getattr(sys.exception(), "args", ())[:1] == (_DEADLOCK,):
            self.rolled_back(record, connection)

    def began(self, record: Record, connection: Any) -> None:
        self.session(record, connection).follow(Piece(Kind.BEGIN, ""))

    def chose(self, record: Record, connection: Any, db: str) -> None:
        self.session(record, connection).follow(Piece(Kind.CONTEXT, f"USE `{db}`"))

    def set_autocommit(self, record: Record, connection: Any, *rest: Any, **named: Any) -> None:
        self.settle(record, connection)

    def called(self, record: Record, cursor: Any, procname: str, *rest: Any, **named: Any) -> None:
        self.sent(record, cursor.connection, f"CALL {procname}()")

    def committed(self, record: Record, connection: Any, *rest: Any, **named: Any) -> None:
        if id(connection) not in self.sessions:
            record.suspect("it commits on a MySQL connection whose cursors sent nothing")
        super().committed(record, connection)


def watch(module: Any) -> None:
    if "weave_watches" in vars(connection := module.Connection):
        return  # PyMySQL, installed under the other's name too
    connection.weave_watches = True
    driver = _MySql(("host", "user", "password", "database", "port"))
    cursors = import_module(f"{module.__package__}.cursors")
    cursor = getattr(cursors, "BaseCursor", cursors.Cursor)
    around(connection, "__init__", before=driver.opening)
    driver.watch_statements(cursor, "execute")
    driver.watch_statements(cursor, "executemany", several=True)
    around(cursor, "callproc", after=driver.called)
    driver.watch_endings(connection)
    around(connection, "begin", after=driver.began)
    around(connection, "select_db", after=driver.chose)
    around(connection, "autocommit", after=driver.set_autocommit)
