"""MySQL and MariaDB, through the protocol's own prepare, in a read-only session."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

import mysql.connector
from airflow.sdk import Connection

from weave_airflow.analysis.sql.probes import Column
from weave_airflow.model.study import Objection
from weave_airflow.model.tables import Database
from weave_airflow.warehouse.adapter import (
    CONNECT_SECONDS,
    LOCK_SECONDS,
    STATEMENT_SECONDS,
    LockedError,
    Refusal,
    UnavailableError,
)

_OBJECTIONS = {
    1064: Objection.SYNTAX,
    1054: Objection.COLUMN,
    1146: Objection.TABLE,
    1305: Objection.OBJECT,
    1792: Objection.READ_ONLY,
    **dict.fromkeys((1052, 1060, 1066, 1111, 1136, 1222, 1241, 1248, 1582), Objection.MEANING),
}


class MySql:
    def __init__(self, connection: Connection, database: str | None) -> None:
        extra = connection.extra_dejson
        tls = json.loads(extra["ssl"]) if isinstance(extra.get("ssl"), str) else extra.get("ssl") or {}
        options = {f"ssl_{name}": tls[name] for name in ("ca", "cert", "key") if name in tls}
        options |= {name: value for name, value in extra.items() if name.startswith("ssl_") or name == "unix_socket"}
        mode = str(options.pop("ssl_mode", "")).upper()
        options |= (
            {"ssl_verify_cert": True, "ssl_verify_identity": mode == "VERIFY_IDENTITY"} if "VERIFY" in mode else {}
        )
        self._schema = database or connection.schema or None
        try:
            self._connection: Any = mysql.connector.connect(
                host=connection.host or "localhost",
                port=connection.port or 3306,
                user=connection.login,
                password=connection.password or "",
                database=self._schema,
                connection_timeout=CONNECT_SECONDS,
                read_timeout=STATEMENT_SECONDS,
                write_timeout=STATEMENT_SECONDS,
                use_pure=True,
                autocommit=True,
                **options,
            )
            cursor: Any = self._connection.cursor()
            cursor.execute("SET SESSION TRANSACTION READ ONLY")
            cursor.execute(f"SET SESSION lock_wait_timeout = {LOCK_SECONDS}")
            cursor.execute("SELECT @@lower_case_table_names")
            self._ignores_case = bool(cursor.fetchall()[0][0])
        except mysql.connector.Error:
            raise UnavailableError("could not be reached, or refused the login") from None

    def describe(self, database: Database) -> Database:
        return replace(database, ignores_case=self._ignores_case)

    def prepare(self, sql: str, search_path: tuple[str, ...]) -> Refusal | None:
        answer = self._prepare(sql, search_path)
        return answer if isinstance(answer, Refusal) else None

    def columns(self, query: str, search_path: tuple[str, ...]) -> tuple[Column, ...] | None:
        answer = self._prepare(query, search_path)
        return None if isinstance(answer, Refusal) else answer

    def close(self) -> None:
        self._connection.close()

    def _prepare(self, sql: str, search_path: tuple[str, ...]) -> Refusal | tuple[Column, ...]:
        try:
            if search_path and search_path[0] != self._schema:
                self._connection.cmd_init_db(search_path[0])
                self._schema = search_path[0]
            prepared = self._connection.cmd_stmt_prepare(sql.encode())
            self._connection.cmd_stmt_close(prepared["statement_id"])
        except mysql.connector.Error as error:
            return _refusal(error.errno, str(error.msg), sql)
        return tuple(Column(column[0]) for column in prepared["columns"])


def _refusal(code: int, message: str, sql: str) -> Refusal:
    if code == 1205:
        raise LockedError
    if code < 1000 or 2000 <= code < 3000 or code == 3024:
        raise UnavailableError("stopped answering")
    objection = _OBJECTIONS.get(code, Objection.UNSURE)
    if objection is Objection.SYNTAX and (near := re.search(r"near '(.*)' at line", message, re.DOTALL)):
        # The server quotes the rest of the statement, strings and all.
        rest = near[1].removesuffix("...")
        word = re.match(r"\w+|\S", rest)
        where = f'at or near "{word[0]}"' if word else "at the end"
        return Refusal(objection, f"syntax error {where}", position=sql.rfind(rest) if rest in sql else None)
    missing = re.match(r"(?:Unknown column|Table) '(?:[^']*\.)?([^'.]*)'", message)
    return Refusal(objection, message, missing[1] if missing else None)
