"""sqlite3. Its own trace callback is the task's to use, holds the parameters, and fires for each row of a batch."""

from __future__ import annotations

import os
import sqlite3
import weakref
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.patching import around
from weave_airflow.observe.record import Record

if TYPE_CHECKING:
    from weave_airflow.observe.session import Session
    from weave_airflow.observe.values import Place

_execute = sqlite3.Cursor.execute
_numbers = count()


class _Sqlite(Driver):
    def place(self, connection: Any) -> Place:
        from weave_airflow.observe.values import MEMORY, Place

        path = _execute(sqlite3.Cursor(connection), "PRAGMA database_list").fetchall()[0][2]
        return Place("sqlite", os.fsdecode(path) or MEMORY)

    def is_open(self, connection: Any, session: Session) -> bool:
        try:
            return bool(connection.in_transaction)
        except sqlite3.ProgrammingError:  # closed
            return False

    def when_gone(self, connection: Any, forget: Callable[[], None]) -> None:
        """A connection takes no weak reference, but lets go of its functions as it goes."""

        def token() -> None:
            pass

        weakref.finalize(token, forget)
        connection.create_function(f"weave_{next(_numbers)}", 0, token)

    def meet(self, record: Record, connection: Any, *rest: Any, **named: Any) -> None:
        """The task's own callbacks are not to hear Weave ask for the file's name."""
        with suppress(sqlite3.Error):
            self.session(record, connection)

    def leaving(self, record: Record, connection: Any, *rest: Any) -> None:
        """Setting `isolation_level` commits, and cannot be heard."""
        with suppress(sqlite3.Error):
            self.settle(record, connection)

    def left_block(self, record: Record, connection: Any, kind: Any, *rest: Any) -> None:
        (self.rolled_back if kind else self.committed)(record, connection)

    def script_begins(self, record: Record, owner: Any, *rest: Any) -> None:
        connection = getattr(owner, "connection", owner)
        if getattr(connection, "autocommit", -1) == -1:
            self.committed(record, connection)

    def script_failed(self, record: Record, owner: Any, *rest: Any) -> None:
        record.miss("one of its SQL scripts failed part of the way through")


def watch(module: Any) -> None:
    driver = _Sqlite()
    for owner in (module.Cursor, module.Connection):
        of_cursor = owner is module.Cursor
        driver.watch_statements(owner, "execute", of_cursor=of_cursor)
        driver.watch_statements(owner, "executemany", of_cursor=of_cursor, several=True)
        driver.watch_statements(owner, "executescript", of_cursor=of_cursor)
        around(owner, "executescript", before=driver.script_begins, failed=driver.script_failed)
    around(module.Connection, "commit", after=driver.committed, failed=driver.failed)
    for name in ("rollback", "close"):
        around(module.Connection, name, before=driver.leaving, after=driver.rolled_back)
    around(module.Connection, "__exit__", before=driver.leaving, after=driver.left_block, failed=driver.failed)
    for name in ("set_trace_callback", "set_authorizer"):
        around(module.Connection, name, before=driver.meet)
