"""DuckDB's connections, its module's own one, and its relations."""

from __future__ import annotations

import re
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import FrameType
from typing import Any

from weave_airflow.observe.drivers.driver import Driver
from weave_airflow.observe.files import note_path
from weave_airflow.observe.patching import Function, around, replace_functions, replace_method
from weave_airflow.observe.record import Record, note
from weave_airflow.observe.session import Session
from weave_airflow.observe.statements import masked
from weave_airflow.observe.values import MEMORY, Place

_PATH = "SELECT path FROM duckdb_databases() WHERE database_name = current_database()"
# Any other error dooms the transaction, and from DuckDB 2 these do too.
_HARMLESS_IN_1 = ("ParserException", "BinderException", "CatalogException", "ConnectionException")
_SQL = ("execute", "executemany", "sql", "query", "from_query")
# The statement that a call amounts to, given its first argument.
_STANDS_FOR = {
    **dict.fromkeys(_SQL, "{}"),
    **{name: name for name in ("begin", "commit", "rollback")},
    **dict.fromkeys(("append", "appender"), "INSERT INTO {} VALUES (NULL)"),
    "abort": "ROLLBACK",
    "query_appender": "CALL query_appender()",
    "table": "FROM {}",
    "register": 'CREATE TEMP VIEW "{}" AS SELECT 1',
}
# The same for a relation. Those without a table's name change the relation's own.
_STORES = {
    **dict.fromkeys(("create", "to_table"), "CREATE TABLE {table} (x int); INSERT INTO {table} VALUES (NULL)"),
    "insert_into": "INSERT INTO {table} VALUES (NULL)",
    **dict.fromkeys(("insert", "update"), "INSERT INTO {own} VALUES (NULL)"),
}
_SOURCE = re.compile(r"(?:\bFROM|\bJOIN|,)\s+(\w+)", re.IGNORECASE)
_FRAMES = ("pandas", "polars", "pyarrow", "numpy", "duckdb")
_CALL = compile("__weave_call__()", "<weave>", "eval")


class _Variables(Mapping[str, Any]):
    """A caller's variables. They are read only if DuckDB asks, since reading keeps them alive."""

    def __init__(self, frame: FrameType, call: Callable[[], Any]) -> None:
        self._frame, self._call = frame, call
        self.was_searched = False

    def __getitem__(self, name: str) -> Any:
        if name == "__weave_call__":
            return self._call
        self.was_searched = True
        return self._frame.f_locals[name]

    def __iter__(self) -> Iterator[str]:
        self.was_searched = True
        return iter(self._frame.f_locals)

    def __len__(self) -> int:
        return len(self._frame.f_locals)


class _DuckDb(Driver):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self._module = module
        self._execute = module.DuckDBPyConnection.execute
        self._harmless = _HARMLESS_IN_1 if module.__version__.startswith("1.") else ()

    def place(self, connection: Any) -> Place:
        """Asks on another connection, since the task has yet to fetch its result."""
        with connection.cursor() as other:
            return Place("duckdb", self._execute(other, _PATH).fetchall()[0][0] or MEMORY)

    def is_aborted(self, connection: Any, session: Session) -> bool:
        error = sys.exception()
        return (
            session.is_explicit and isinstance(error, self._module.Error) and type(error).__name__ not in self._harmless
        )

    def text(self, connection: Any, sql: Any) -> str:
        return str(getattr(sql, "query", sql))

    def hearing(self, native: Function, *, name: str, is_method: bool) -> Function:
        """DuckDB looks for data frames among its caller's variables, so it is called from a frame with those."""

        sessions, sends_sql = self.sessions, is_method and name in _SQL

        def function(*arguments: Any, **named: Any) -> Any:
            session = sessions.get(id(arguments[0])) if sends_sql and len(arguments) > 1 else None
            if session and type(arguments[1]) is str and arguments[1] in session.known:
                try:
                    return native(*arguments, **named)
                except BaseException:
                    note(self._failed, name, arguments[0], arguments[1:], named)
                    raise
            caller = sys._getframe(1)
            variables = _Variables(caller, partial(native, *arguments, **named))
            call = (name, arguments[0] if is_method and arguments else None, arguments[is_method:], named)
            try:
                result = eval(_CALL, caller.f_globals, variables)
            except BaseException:
                note(self._failed, *call)
                raise
            note(self._called, *call, ChainMap(caller.f_locals, caller.f_globals) if variables.was_searched else {})
            return result

        return function

    def _failed(self, record: Record, name: str, given: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        connection = self._connection(given, named)
        sql = arguments[0] if arguments else named.get("query", "")
        if name == "executemany" or (name in _SQL and ";" in masked(str(sql)).rstrip("; \n")):
            self.failed_midway(record, connection, sql)
        else:
            self.failed(record, connection)
        if name == "commit":
            self.rolled_back(record, connection)

    def _called(
        self,
        record: Record,
        name: str,
        given: Any,
        arguments: tuple[Any, ...],
        named: dict[str, Any],
        variables: Mapping[str, Any],
    ) -> None:
        connection = self._connection(given, named)
        first = self.text(connection, next(iter((*arguments, *named.values())), ""))
        for word in set(_SOURCE.findall(first)) & variables.keys() if variables else ():
            if type(variables[word]).__module__.lstrip("_").startswith(_FRAMES):
                self.sent(record, connection, _STANDS_FOR["register"].format(word))
        self.sent(record, connection, _STANDS_FOR[name].format(first))
        if variables:  # it will need them the next time too
            self.session(record, connection).known.discard(first)

    def _connection(self, given: Any, named: dict[str, Any]) -> Any:
        if (connection := given or named.get("connection")) is not None:
            return connection
        default = self._module.default_connection
        return default() if callable(default) else default

    def stored(self, verb: str, record: Record, relation: Any, *arguments: Any, **named: Any) -> None:
        """A relation tells only its database. Where that has several connections, it counts as committed."""
        [(path, _)] = relation.limit(0).aggregate(f"({_PATH}), count(*)").fetchall()
        place = Place("duckdb", path or MEMORY)
        its = [each for each in list(self.sessions.values()) if each.place == place]
        session = its[0] if len(its) == 1 else Session(record, place)
        table = next(iter((*arguments, *named.values())))
        session.hear(verb.format(table=table, own=relation.alias), one_by_one=True)


def watch(module: Any) -> None:
    driver, connection, relation = _DuckDb(module), module.DuckDBPyConnection, module.DuckDBPyRelation
    for name in _STANDS_FOR:
        if hasattr(connection, name):
            replace_method(connection, name, partial(driver.hearing, name=name, is_method=True))
    replace_functions(module, {name: partial(driver.hearing, name=name, is_method=False) for name in _STANDS_FOR})
    around(connection, "close", after=driver.rolled_back)
    for name, verb in _STORES.items():
        around(relation, name, after=partial(driver.stored, verb))
    for name in ("to_parquet", "write_parquet", "to_csv", "write_csv"):
        around(relation, name, after=partial(_saved, "parquet" in name))
    for name in ("read_csv", "read_parquet", "read_json"):
        around(connection, name, after=_read)


def _saved(is_parquet: bool, record: Record, relation: Any, file_name: str, *rest: Any, **named: Any) -> None:
    note_path(record, file_name, is_written=True, is_parquet=is_parquet)


def _read(record: Record, connection: Any, path: Any = None, *rest: Any, **named: Any) -> None:
    note_path(record, path, is_written=False)
