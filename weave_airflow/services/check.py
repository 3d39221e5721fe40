"""Judges DAG files, with no Airflow running and no metadata database."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG
from sqlglot import Dialect

from weave_airflow.checks.configuration import CONFIGURATION
from weave_airflow.checks.order import ORDER
from weave_airflow.collect.files import Loaded, load_files
from weave_airflow.collect.live import read_dag
from weave_airflow.collect.sql_files import SqlFiles
from weave_airflow.model.finding import FILE_PREFIX, Finding
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import FileSearch, Index, IndexPart
from weave_airflow.report.build import build_report
from weave_airflow.report.model import Report
from weave_airflow.services.judging import bench
from weave_airflow.settings import read_settings

Progress = Callable[[int, int], None]
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}


class CheckError(Exception):
    pass


@dataclass(frozen=True)
class Checked:
    report: Report
    loaded: Loaded


def check_path(
    path: Path, *, offline: bool, dialect: str | None, loading: Progress | None = None, judging: Progress | None = None
) -> Checked:
    if not path.exists():
        raise CheckError(f"{path} does not exist.")
    dialect = _dialect(dialect)
    loaded = load_files(path, progress=loading)
    if not (loaded.dags or loaded.failures):
        raise CheckError(f"{path} holds no DAG.")
    config, faults = read_settings()
    objects: dict[str, DAG] = {}
    files: dict[str, list[str]] = defaultdict(list)
    for source in loaded.dags:
        objects.setdefault(source.dag_id, source)
        files[source.dag_id].append(_shown(source.fileloc))
    sql_files = SqlFiles()
    dags = [sql_files.name_sources(read_dag(source, config.operators), source) for source in objects.values()]
    failures = {_shown(failure.file): failure for failure in loaded.failures}
    broken = [Dag(FILE_PREFIX + file, import_failure=replace(failure, file=file)) for file, failure in failures.items()]

    now, families, outcomes = datetime.now(UTC), (CONFIGURATION, ORDER), []
    with bench(offline=offline, dialect=dialect) as judge:
        search = FileSearch(frozenset([""]), {dag_id: tuple(its) for dag_id, its in files.items() if len(its) > 1})
        gap = "some files could not be imported here" if any(f.remedy for f in loaded.failures) else None
        part = IndexPart(judge.index_entries(dags), search)
        judge.use_index(Index([part], gap, has_every_dag=path.is_dir() and not failures))
        for done, dag in enumerate([*dags, *broken], 1):
            outcomes += [judge.judge(family.name, dag, now) for family in families]
            if judging and (done % 50 == 0 or done == len(dags) + len(broken)):
                judging(done, len(dags) + len(broken))

    report = build_report(
        project=str(path),
        now=now,
        task_ids={dag.dag_id: dag.task_ids for dag in (*dags, *broken)},
        outcomes=outcomes,
        families=families,
        overdue_after=timedelta(days=1),
        notices=[f"Weave saw only {path}. A DAG elsewhere may write or create the same tables.", *faults],
    )
    findings = tuple(_located(finding, objects.get(finding.dag_id), loaded) for finding in report.findings)
    return Checked(replace(report, findings=findings, scanned_at=None), loaded)


def _dialect(name: str | None) -> str | None:
    if name is None:
        return None
    dialect = _ALIASES.get(name.lower(), name.lower())
    if not dialect or Dialect.get(dialect) is None:
        raise CheckError(f'"{name}" is not a dialect. Try postgres, mysql, sqlite, bigquery, snowflake or duckdb.')
    return dialect


def _shown(file: str) -> str:
    """Relative to the working folder if it is inside it, as tools that annotate a pull request need."""
    relative = os.path.relpath(file)
    return file if relative.startswith("..") else relative


def _located(finding: Finding, dag: DAG | None, loaded: Loaded) -> Finding:
    if dag is None:
        return finding
    task_id = finding.task_id or next(iter(dag.task_ids), "")
    place = {"file": _shown(dag.fileloc), "line": loaded.lines.get((dag.fileloc, dag.dag_id, task_id), 1)}
    if file := finding.evidence.get("file"):
        place = {"file": _shown(file), "line": finding.evidence.get("line") or 1}
    return replace(finding, evidence={**finding.evidence, **place})
