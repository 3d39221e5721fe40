"""The SQL that the running task has sent through its hooks, from Airflow's hook lineage collector."""

from __future__ import annotations

from typing import Any

from airflow.sdk import lineage

from weave_airflow.model.definition import Script, SqlText, Work

# `airflow dags test` runs every task in one process, with one collector.
_at_start: dict[tuple[int, str], int] = {}


def start() -> None:
    _at_start.clear()
    _at_start.update({_key(entry): entry.count for entry in _entries()})


def sent() -> Work | None:
    entries = _entries()
    texts: dict[tuple[str, str | None], list[str]] = {}
    for entry in entries:
        hook = entry.context
        if entry.key == "sql_job" and entry.count > _at_start.get(_key(entry), 0) and hasattr(hook, "get_conn_id"):
            database = vars(hook).get("database") or (vars(hook).get("schema") if hook.conn_type == "mysql" else None)
            texts.setdefault((hook.get_conn_id(), database), []).append(str(entry.value["sql"]))
    is_full = len(entries) >= lineage.MAX_COLLECTED_EXTRA
    if not texts:
        return None
    scripts = tuple(
        Script(tuple(SqlText(text, templated=False) for text in dict.fromkeys(its)), *where, has_parameters=True)
        for where, its in texts.items()
    )
    return Work(
        scripts, gap=f"Airflow keeps only the first {len(entries)} statements that hooks send" if is_full else None
    )


def _entries() -> list[Any]:
    collector = lineage.get_hook_lineage_collector()
    return list(collector.collected_assets.extra) if collector.has_collected else []


def _key(entry: Any) -> tuple[int, str]:
    return id(entry.value), entry.key
