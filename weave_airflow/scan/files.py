"""Judges DAG files, with no Airflow running and no metadata database."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlglot

from weave_airflow.airflow_io.files.importing import FoundDag, Imported, import_files
from weave_airflow.airflow_io.files.loading import dag_files, unreadable_notices
from weave_airflow.checks.catalogue import FAMILIES, RULE_NOTICES
from weave_airflow.checks.rule import Needs
from weave_airflow.engines.interface import Engine
from weave_airflow.engines.registry import engine_named, engine_notices
from weave_airflow.findings.report.build import build_report
from weave_airflow.findings.report.model import Report
from weave_airflow.model.finding import FILE_PREFIX, Finding
from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import FileSearch, Index, IndexPart
from weave_airflow.scan.protocol import SnapshotPage, Source
from weave_airflow.scan.scanner import Progress, scanning
from weave_airflow.settings import setting_notices, settings
from weave_airflow.sql.dialect import Dialect


class CheckError(Exception):
    pass


@dataclass(frozen=True)
class Checked:
    report: Report
    loaded: Imported


@dataclass
class _FileSource(Source):
    dags: tuple[Dag, ...]
    now: datetime

    def pages(self, needs: Needs) -> Iterator[SnapshotPage]:
        return (SnapshotPage(self.now, self.dags[at : at + 50], None) for at in range(0, len(self.dags), 50))


def check_path(
    path: Path,
    *,
    offline: bool,
    dialect: str | None,
    loading: Progress | None = None,
    judging: Progress = lambda done, total: None,
) -> Checked:
    if not path.exists():
        raise CheckError(f"{path} does not exist.")
    fallback = None if dialect is None else _engine(dialect)
    root = (path if path.is_dir() else path.parent).absolute()
    loaded = import_files(dag_files(path.absolute()), root, settings().operators, loading)
    notices = unreadable_notices(path)
    if not (loaded.dags or loaded.failures):
        raise CheckError(" ".join([f"{path} holds no DAG.", *notices]))
    notices += [
        f"{shown_path(file)} starts a thread as it is imported, and leaves it running." for file in loaded.lingering
    ]
    notices += [*setting_notices(), *RULE_NOTICES, *engine_notices()]
    objects: dict[str, FoundDag] = {}
    files: dict[str, list[str]] = defaultdict(list)
    for found in loaded.dags:
        objects.setdefault(found.dag.dag_id, found)
        files[found.dag.dag_id].append(shown_path(found.file))
    dags = [found.dag for found in objects.values()]
    failures = {shown_path(failure.file): failure for failure in loaded.failures}
    broken = [Dag(FILE_PREFIX + file, import_failure=replace(failure, file=file)) for file, failure in failures.items()]

    now, families = datetime.now(UTC), [family for family in FAMILIES.values() if Needs.TABLES in family.needs]
    search = FileSearch(frozenset([""]), {dag_id: tuple(its) for dag_id, its in files.items() if len(its) > 1})
    incomplete = "some files could not be imported here" if any(f.remedy for f in loaded.failures) else None
    with scanning(_FileSource((*dags, *broken), now), families, offline=offline, fallback=fallback) as scanner:
        part = IndexPart(scanner.find_tables(), search)
        outcomes = scanner.judge(Index([part], incomplete, has_every_dag=path.is_dir() and not failures), judging)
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


def _engine(name: str) -> Engine:
    if engine := engine_named(name):
        return engine
    if not name or sqlglot.Dialect.get(name.lower()) is None:
        raise CheckError(f'"{name}" is not a dialect. Try postgres, mysql, sqlite, bigquery, snowflake or duckdb.')
    return Engine(Dialect(name.lower()))


def shown_path(file: str | Path) -> str:
    """Relative to the working folder if it is inside it, as tools that annotate a pull request need."""
    relative = os.path.relpath(file)
    return str(file) if relative.startswith("..") else relative


def _located(finding: Finding, found: FoundDag | None) -> Finding:
    if found is None:
        return finding
    if finding.about.file:
        return finding.with_about(file=shown_path(finding.about.file), line=finding.about.line or 1)
    return finding.with_about(
        file=shown_path(found.file), line=found.lines.get(finding.task_id or next(iter(found.lines), ""), 1)
    )
