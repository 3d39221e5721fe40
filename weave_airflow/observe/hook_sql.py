"""The SQL that the running task sends through its hooks, which tell Airflow's lineage collector of each statement."""

from __future__ import annotations

import re
from typing import Any

from weave_airflow.airflow_io.running import hear_hooks
from weave_airflow.model.definition import Script, SqlText, TaskDefinition

# Where a hook keeps its choice of database, if not in `database`.
_DATABASE_FIELDS = {"mysql": "schema"}
MOST_STATEMENTS = 1000
_MOST_CHARACTERS = 2_000_000
# Rows that are written out say nothing of tables, and there may be megabytes of them.
_VALUES = re.compile(r"\s*(?:INSERT|REPLACE)\b[^;']{1,5000}?\bVALUES\s*(?=\()", re.IGNORECASE)
_MORE_THAN_ROWS = re.compile(r"\bSELECT\b|;\s*\S", re.IGNORECASE)


class _Heard:
    def __init__(self) -> None:
        # Each connection's distinct statements, in the order that they were last sent.
        self.texts: dict[tuple[str, str | None], dict[str, None]] = {}
        self.is_full = False
        self._statements = self._characters = 0

    def hear(self, hook: Any, sql: str) -> None:
        database = vars(hook).get("database") or vars(hook).get(_DATABASE_FIELDS.get(hook.conn_type, ""))
        texts = self.texts.setdefault((hook.get_conn_id(), database), {})
        if (head := _VALUES.match(sql)) and not _MORE_THAN_ROWS.search(re.sub(r"'[^']*'", "", sql[head.end() :])):
            sql = f"{head[0]}(NULL)"
        if sql not in texts:
            self._statements, self._characters = self._statements + 1, self._characters + len(sql)
            self.is_full |= self._statements > MOST_STATEMENTS or self._characters > _MOST_CHARACTERS
        if not self.is_full:
            texts.pop(sql, None)
            texts[sql] = None


_heard = _Heard()


def start() -> None:
    """`airflow dags test` runs every task in one process, so each starts afresh."""
    global _heard
    _heard = _Heard()
    hear_hooks(lambda hook, sql: _heard.hear(hook, sql))


def seen() -> TaskDefinition | None:
    scripts = tuple(
        Script(tuple(SqlText(text, templated=False) for text in texts), *where, has_parameters=True)
        for where, texts in _heard.texts.items()
    )
    return (
        TaskDefinition(
            scripts, incomplete_reason="its hooks sent more SQL than Weave keeps" if _heard.is_full else None
        )
        if scripts
        else None
    )
