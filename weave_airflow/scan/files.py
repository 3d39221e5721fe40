"""Judges DAG files, with no Airflow running and no metadata database."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlglot import Dialect

from weave_airflow.airflow_io.files.importing import FoundDag, Imported, import_files
from weave_airflow.airflow_io.files.loading import dag_files, unreadable_notices
from weave_airflow.checks.configuration import CONFIGURATION
from weave_airflow.checks.order import ORDER
from weave_airflow.findings.report.build import build_report
from weave_airflow.findings.report.model import Report
from weave_airflow.model.finding import FILE_PREFIX, Finding
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import FileSearch, Index, IndexPart
from weave_airflow.scan.scanner import bench
from weave_airflow.settings import setting_notices, settings

Progress = Callable[[int, int], None]
_ALIASES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}


class CheckError(Exception):
    pass


@dataclass(frozen=True)
class Checked:
    report: Report
    loaded: Imported


def check_path(
    path: Path, *, offline: bool, dialect: str | None, loading: Progress | None = None, judging: Progress | None = None
) -> Checked:
    if not path.exists():
        raise CheckError(f"{path} does not exist.")
    dialect = _dialect(dialect)
    root = (path if path.is_dir() else path.parent).absolute()
    loaded = import_files(dag_files(path.absolute()), root, settings().operators, loading)
    notices = unreadable_notices(path)
    if not (loaded.dags or loaded.failures):
        raise CheckError(" ".join([f"{path} holds no DAG.", *notices]))
    notices += [
        f"{_shown(file)} starts a thread as it is imported, and leaves it running." for file in loaded.lingering
    ]
    notices += setting_notices()
    objects: dict[str, FoundDag] = {}
    files: dict[str, list[str]] = defaultdict(list)
    for found in loaded.dags:
        objects.setdefault(found.dag.dag_id, found)
        files[found.dag.dag_id].append(_shown(found.file))
    dags = [found.dag for found in objects.values()]
    failures = {_shown(failure.file): failure for failure in loaded.failures}
    broken = [Dag(FILE_PREFIX + file, import_failure=replace(failure, file=file)) for file, failure in failures.items()]

    now, families, outcomes = datetime.now(UTC), (CONFIGURATION, ORDER), []
    with bench(offline=offline, dialect=dialect) as judge:
        search = FileSearch(frozenset([""]), {dag_id: tuple(its) for dag_id, its in files.items() if len(its) > 1})
        incomplete = "some files could not be imported here" if any(f.remedy for f in loaded.failures) else None
        part = IndexPart(judge.index_entries(dags), search)
        judge.use_index(Index([part], incomplete, has_every_dag=path.is_dir() and not failures))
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
        notices=[f"Weave saw only {path}. A DAG elsewhere may write or create the same tables.", *notices],
    )
    findings = tuple(_located(finding, objects.get(finding.dag_id)) for finding in report.findings)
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


def _located(finding: Finding, found: FoundDag | None) -> Finding:
    if found is None:
        return finding
    task_id = finding.task_id or next(iter(found.lines), "")
    place = {"file": _shown(found.file), "line": found.lines.get(task_id, 1)}
    if file := finding.evidence.get("file"):
        place = {"file": _shown(file), "line": finding.evidence.get("line") or 1}
    return replace(finding, evidence={**finding.evidence, **place})
