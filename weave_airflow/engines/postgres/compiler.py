"""PostgreSQL, through the protocol's own prepare, inside a read-only transaction that is rolled back at once."""

from __future__ import annotations

import copy
import json
import re
import selectors
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import psycopg
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import Connection
from psycopg import pq

from weave_airflow.engines.compiling import (
    CONNECT_SECONDS,
    LOCK_SECONDS,
    STATEMENT_SECONDS,
    LockedError,
    Refusal,
    UnavailableError,
)
from weave_airflow.engines.interface import Address
from weave_airflow.engines.postgres import ENGINE
from weave_airflow.model.analysis import ErrorKind
from weave_airflow.model.tables import Column
from weave_airflow.sql.commands import parse_search_path
from weave_airflow.sql.identifiers import folded
from weave_airflow.sql.names import Database
from weave_airflow.sql.redacting import whole_word

_KINDS = {
    "42601": ErrorKind.SYNTAX,
    "42703": ErrorKind.COLUMN,
    "42P01": ErrorKind.TABLE,
    **dict.fromkeys(("42883", "42704", "3F000"), ErrorKind.OBJECT),
    **dict.fromkeys(("42701", "42702", "42712", "42803", "42804", "42809", "42846", "42P10"), ErrorKind.MEANING),
    **dict.fromkeys(("42P19", "42P20", "428C9", "22P02", "22007", "22008"), ErrorKind.MEANING),
}
# Messages come in the server's language. The function that raised one tells apart those that share a code.
_BY_RAISER = {
    # Too many or too few values, which a table's new columns may fix.
    ("42601", "transformInsertRow"): ErrorKind.MEANING,
    ("42601", "exec_parse_message"): ErrorKind.UNSURE,  # several statements
    ("42P01", "errorMissingRTE"): ErrorKind.MEANING,
    ("42P01", "transformLockingClause"): ErrorKind.MEANING,
    # A task may add the constraint first, and a stub table has none.
    ("42704", "get_relation_constraint_attnos"): ErrorKind.UNSURE,
}
_NO_SESSION = "refused a read-only session"
_PART = r'"(?:[^"]|"")+"|[\w$]+'
_DOTTED = re.compile(rf"'?(?:(?:{_PART})\s*\.\s*)*({_PART})")


class PostgresCompiler:
    def __init__(self, address: Address) -> None:
        connection, database = address.connection, address.database
        own = copy.copy(connection)
        own.extra = json.dumps(
            connection.extra_dejson | {"connect_timeout": CONNECT_SECONDS, "client_encoding": "UTF8"}
        )

        # The hook ignores an assignment to its connection.
        class Hook(PostgresHook):
            @classmethod
            def get_connection(cls, conn_id: str) -> Connection:
                return own

        try:
            opened: Any = Hook(connection.conn_id, database=database).get_conn()
        except psycopg.Error:
            raise UnavailableError("could not be reached, or refused the login") from None
        self._connection = opened
        self._wire: pq.abc.PGconn = opened.pgconn
        self._type_names: dict[tuple[int, int], str] = {}

    def describe(self, database: Database) -> Database:
        query = "SELECT current_database(), current_setting('search_path'), to_regnamespace(quote_ident(user)), user"
        with self._transaction(()):
            catalog, path, has_own_schema, user = self._row(query)
        # To the microsecond. The system identifier would not do: a copy restored for testing shares it.
        started = self.catalogue_rows("SELECT extract(epoch FROM pg_postmaster_start_time())")
        database = replace(database, identity=f"postgres {started[0][0]}" if started else None)
        schemas = [s.replace("$user", user) for s in parse_search_path(path) if s != "$user" or has_own_schema]
        return replace(database, catalog=catalog, search_path=tuple(schemas), path_assumed=False)

    def prepare(self, sql: str, at: Database) -> Refusal | None:
        """In one round trip. The server passes over all that follows a step which fails."""
        wire, begin, text = self._wire, _beginning(at.search_path), sql.encode()
        with _closing_told():
            wire.enter_pipeline_mode()
            for command in begin:
                wire.send_query_params(command, None)
            wire.send_prepare(b"", text)
            wire.send_query_params(b"ROLLBACK", None)
            wire.pipeline_sync()
            *begun, answer, ended, _ = (self._answer() for _ in range(len(begin) + 3))
            wire.exit_pipeline_mode()
            if any(each.status != pq.ExecStatus.COMMAND_OK for each in begun):
                raise UnavailableError(_NO_SESSION)
            if ended.status != pq.ExecStatus.COMMAND_OK:
                self._row("ROLLBACK")
        return _refusal(answer, sql)

    def columns(self, query: str, at: Database) -> tuple[Column, ...] | None:
        with self._transaction(at.search_path):
            self._wire.send_prepare(b"", query.encode())
            if _refusal(self._answer(), query):
                return None
            self._wire.send_describe_prepared(b"")
            shape = self._answer()
            types = [(shape.ftype(n), shape.fmod(n)) for n in range(shape.nfields)]
            if new := list(set(types) - self._type_names.keys()):
                names = self._row("SELECT " + ", ".join(f"format_type({oid}, {modifier})" for oid, modifier in new))
                self._type_names.update(zip(new, names, strict=True))
        return tuple(Column((shape.fname(n) or b"").decode(), self._type_names[kind]) for n, kind in enumerate(types))

    def catalogue_rows(self, query: str) -> list[list[str]] | None:
        with self._transaction(("pg_catalog",)):
            self._wire.send_query(query.encode())
            answer = self._answer()
        return rows_of(answer) if answer.status == pq.ExecStatus.TUPLES_OK else None

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self, search_path: Sequence[str]) -> Iterator[None]:
        """No lock outlives the question."""
        with _closing_told():
            self._row(b"; ".join(_beginning(search_path)).decode())
            try:
                yield
            except LockedError:
                self._row("ROLLBACK")
                raise
            self._row("ROLLBACK")

    def _row(self, command: str) -> list[str]:
        self._wire.send_query(command.encode())
        answer = self._answer()
        if answer.status == pq.ExecStatus.FATAL_ERROR:
            raise UnavailableError(_NO_SESSION)
        return next(iter(rows_of(answer)), [])

    def _answer(self) -> pq.abc.PGresult:
        """The driver's own wait has no limit, and a server that has frozen enforces none."""
        while self._wire.flush():
            self._wait(selectors.EVENT_WRITE)
        results: list[pq.abc.PGresult] = []
        while True:
            while self._wire.is_busy():
                self._wait(selectors.EVENT_READ)
                self._wire.consume_input()
            if (result := self._wire.get_result()) is None:
                return results[-1]
            if result.status == pq.ExecStatus.PIPELINE_SYNC:
                return result
            results.append(result)

    def _wait(self, event: int) -> None:
        with selectors.PollSelector() as selector:
            selector.register(self._wire.socket, event)
            if not selector.select(STATEMENT_SECONDS + 2):
                raise UnavailableError("stopped answering")


def _beginning(search_path: Sequence[str]) -> list[bytes]:
    """Nothing is set on the session, which a pooler may hand to someone else."""
    settings = {"lock_timeout": f"'{LOCK_SECONDS}s'", "statement_timeout": f"'{STATEMENT_SECONDS}s'"}
    if search_path:
        settings["search_path"] = ", ".join(map(ENGINE.dialect.quote, search_path))
    return [b"BEGIN READ ONLY", *(f"SET LOCAL {name} = {value}".encode() for name, value in settings.items())]


@contextmanager
def _closing_told() -> Iterator[None]:
    try:
        yield
    except psycopg.Error:
        raise UnavailableError("closed the connection") from None


def _refusal(answer: pq.abc.PGresult, text: str) -> Refusal | None:
    if answer.status != pq.ExecStatus.FATAL_ERROR:
        return None
    field = pq.DiagnosticField
    code, message, position, raiser = (
        (answer.error_field(part) or b"").decode()
        for part in (field.SQLSTATE, field.MESSAGE_PRIMARY, field.STATEMENT_POSITION, field.SOURCE_FUNCTION)
    )
    if code in ("55P03", "57014"):
        raise LockedError
    if not code or code[:2] in ("08", "53", "57", "58"):
        raise UnavailableError("closed the connection")
    kind = _BY_RAISER.get((code, raiser)) or _KINDS.get(code, ErrorKind.UNSURE)
    at = int(position) - 1 if position else None
    rest = "" if at is None else text[at:]
    if kind is ErrorKind.SYNTAX and re.match(r"""\w?&?['"]|\$\w*\$|/\*""", rest) and rest in message:
        # The quotation of what never closes would run to the end of the statement.
        message = message.replace(rest, "…").removesuffix(' at or near "…"')
    name = _missing(rest, message) if kind in (ErrorKind.COLUMN, ErrorKind.TABLE) else None
    is_sequence = kind is ErrorKind.TABLE and re.search(r"_seq\d*$", name or "")
    excuse = "that may be the sequence of a column that a task creates" if is_sequence else None
    return Refusal(kind, message, name, at, code == "42803", excuse)


def rows_of(answer: pq.abc.PGresult) -> list[list[str]]:
    return [
        [(answer.get_value(row, n) or b"").decode() for n in range(answer.nfields)] for row in range(answer.ntuples)
    ]


def _missing(rest: str, message: str) -> str | None:
    """The last part of the name at which the server points, if that is the one that it speaks of."""
    if not (found := _DOTTED.match(rest)):
        return None
    name = found[1][1:-1].replace('""', '"') if found[1].startswith('"') else folded(found[1])
    return name if re.search(whole_word(name), message) else None
