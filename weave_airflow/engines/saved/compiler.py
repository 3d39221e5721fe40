"""Judges the names in a statement against a saved catalog. It calls one missing only where it is sure."""

from __future__ import annotations

import re
from dataclasses import replace

from sqlglot import exp

from weave_airflow.engines.compiling import Refusal
from weave_airflow.engines.interface import CatalogueQueries
from weave_airflow.engines.saved.file import SavedDatabase
from weave_airflow.model.analysis import ErrorKind
from weave_airflow.model.tables import Column, Table
from weave_airflow.sql.columns import Trace, trace
from weave_airflow.sql.names import CREATES, Database, SqlSession
from weave_airflow.sql.script import read_script
from weave_airflow.sql.statement import Action, Name, Statement

# An engine's own schemas, tables and columns, which no catalog lists; and words that the parser takes for columns.
_SYSTEM_TABLE = re.compile(r"pg_|sqlite_|(information_schema|performance_schema|mysql|sys|dual)$", re.IGNORECASE)
_SYSTEM_COLUMN = re.compile(
    r"(ctid|oid|xmin|xmax|cmin|cmax|tableoid|_?rowid_?|user|(session|system)_user|localtime(stamp)?"
    r"|(current|utc)_(date|time|timestamp|user|role|schema|catalog|path))$",
    re.IGNORECASE,
)


class SavedCompiler:
    def __init__(self, saved: SavedDatabase, database: Database, queries: CatalogueQueries) -> None:
        self._database, self._dialect = database, database.dialect
        self._tables = {(each.schema, each.name): each for each in saved.tables}
        beneath = [[each.schema, each.name, *below] for each in saved.tables for below in each.beneath]
        self._answers = {queries.schemas: [[name] for name in saved.schemas], queries.beneath: beneath}

    def describe(self, database: Database) -> Database:
        return database

    def prepare(self, sql: str, search_path: tuple[str, ...]) -> Refusal | None:
        judged = self._judge(sql, search_path)
        return judged if isinstance(judged, Refusal) else None

    def columns(self, query: str, search_path: tuple[str, ...]) -> tuple[Column, ...] | None:
        judged = self._judge(query, search_path)
        if not isinstance(judged, Trace) or judged.result.is_open:
            return None
        if whole := re.fullmatch(r"SELECT \* FROM (\S+)", query):  # which has its types too
            [name] = read_script(whole[0], self._dialect)[0].reads
            table = self._session(search_path).resolve(name)
            return self._tables[table.schema, table.name].columns
        return tuple(Column(name) for name, _ in judged.result.columns)

    def catalogue_rows(self, query: str) -> list[list[str]] | None:
        return self._answers.get(query, [])

    def close(self) -> None:
        pass

    def _judge(self, sql: str, search_path: tuple[str, ...]) -> Refusal | Trace | None:
        statements = read_script(sql, self._dialect)
        if len(statements) != 1 or (statement := statements[0]).opaque:
            return Refusal(ErrorKind.UNSURE, "Weave's SQL parser could not read it")
        session = self._session(search_path)
        needed = [each.table for each in statement.effects if each.action not in CREATES and not each.conditional]
        for name in (*needed, *statement.reads):
            if not self._exists(table := session.resolve(name)):
                is_unlisted = (
                    _SYSTEM_TABLE.match(name.schema) or _SYSTEM_TABLE.match(name.name) or self._is_long(name.name)
                )
                kind = ErrorKind.UNSURE if is_unlisted or table.catalog != self._database.catalog else ErrorKind.TABLE
                return Refusal(kind, f'table "{table.label}" does not exist', name.name, name.span and name.span[0])
        if not (statement.reads or statement.effects or re.match(r"(?i)[\s(]*(SELECT|WITH|VALUES)", statement.text)):
            return None
        return self._judge_columns(statement, session)

    def _judge_columns(self, statement: Statement, session: SqlSession) -> Refusal | Trace:
        def find(name: Name) -> tuple[Table, list[str] | None]:
            saved = self._tables.get(((table := session.resolve(name)).schema, table.name))
            return table, None if saved is None else [column.name for column in saved.columns]

        if (traced := trace(statement.text, self._dialect, find)) is None:
            return Refusal(ErrorKind.UNSURE, "Weave could not follow its columns")
        missing, key = list(traced.missing), self._dialect.name_key
        for effect in statement.effects[:1]:
            if effect.action in (Action.WRITE, Action.OVERWRITE):
                has = set(map(key, find(effect.table)[1] or ()))
                stored = traced.form.names or [name for name, _ in traced.result.columns if not traced.form.by_place]
                missing += [exp.to_identifier(name, quoted=False) for name in stored if key(name) not in has]
        for name in missing:
            may_be_text = name.quoted and self._dialect.quotes_may_be_strings
            is_unsure = may_be_text or _SYSTEM_COLUMN.match(name.name) or self._is_long(name.name)
            message = f'column "{name.name}" does not exist'
            return Refusal(
                ErrorKind.UNSURE if is_unsure else ErrorKind.COLUMN, message, name.name, name.meta.get("start")
            )
        for word in sorted(traced.doubtful):
            # An engine names the result of a call after its function.
            if not re.search(rf"(?i)\b{re.escape(word)}\s*\(", statement.text):
                return Refusal(ErrorKind.UNSURE, f'no table in the catalog gives it a column "{word}"')
        return traced

    def _session(self, search_path: tuple[str, ...]) -> SqlSession:
        return SqlSession(replace(self._database, search_path=search_path or self._database.search_path), self._exists)

    def _exists(self, table: Table) -> bool:
        return table.catalog == self._database.catalog and (
            (table.schema, table.name) in self._tables or not table.name
        )

    def _is_long(self, name: str) -> bool:
        """The engine may cut it short, or fold it in another way."""
        return not name.isascii() or len(name) > (self._dialect.most_name_bytes or len(name))
