"""The latest stored definition of each DAG."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import ColumnElement, Select, Text, and_, cast, func, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.definitions.stored import read_stored
from weave_airflow.airflow_io.files.import_errors import explain
from weave_airflow.model.definition import ImportFailure
from weave_airflow.model.finding import FILE_PREFIX
from weave_airflow.model.snapshot import Dag
from weave_airflow.parts import in_parts
from weave_airflow.settings import settings

# As text, so that one damaged row cannot fail the query.
_CONTENT = (cast(SerializedDagModel._data, Text), SerializedDagModel._data_compressed)


def read_definitions(
    session: Session, dag_ids: Collection[str], at_hand: Iterable[tuple[str, dict[str, Any]]] | None = None
) -> list[Dag]:
    """`at_hand` is what `stored_definitions` has already given."""
    own_maps = settings().operators
    dags = {dag_id: Dag(dag_id, unreadable=not dag_id.startswith(FILE_PREFIX)) for dag_id in sorted(dag_ids)}
    for dag_id, stored in stored_definitions(session, dag_ids) if at_hand is None else at_hand:
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            dags[dag_id] = read_stored(dag_id, stored, own_maps)
    broken = broken_files(session)
    for file_id in dags.keys() & broken.keys():
        dags[file_id] = replace(dags[file_id], import_failure=broken[file_id])
    homes = select(DagModel.dag_id, DagModel.bundle_name, DagModel.relative_fileloc, DagModel.is_stale)
    for dag_id, bundle, file, stale in session.execute(homes.where(DagModel.dag_id.in_(dag_ids))):
        dags[dag_id] = replace(
            dags[dag_id], bundle=bundle, stale=stale, import_failure=broken.get(id_of_file(bundle, file))
        )
    return list(dags.values())


def task_counts(session: Session, dag_ids: Collection[str]) -> dict[str, int]:
    """Of those that have a definition."""
    stored = (each for part in in_parts(dag_ids) for each in stored_definitions(session, part))
    return {dag_id: len(tasks) for dag_id, its in stored if isinstance(tasks := its.get("tasks"), list)}


def changed_at(session: Session) -> dict[str, datetime]:
    """When each DAG's definition last changed. Airflow overwrites a version that has had no run."""
    latest = select(SerializedDagModel.dag_id, func.max(SerializedDagModel.last_updated))
    return dict(session.execute(latest.group_by(SerializedDagModel.dag_id)).all())


def id_of_file(bundle: str | None, file: str | None) -> str:
    return FILE_PREFIX + f"{bundle}/{file}"[-240:]


def broken_files(session: Session) -> dict[str, ImportFailure]:
    """Here whatever a file lacks is the deployment's own lack, and so a problem."""
    rows = session.execute(select(ParseImportError.bundle_name, ParseImportError.filename, ParseImportError.stacktrace))
    return {
        id_of_file(bundle, file): replace(explain(Path(file or ""), Path(), traceback or ""), remedy=None)
        for bundle, file, traceback in rows
    }


def of_latest_versions(which: ColumnElement[bool], *columns: Any) -> Select[*tuple[Any, ...]]:
    """Selects each DAG's id, with these columns of its latest stored definition."""
    latest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .where(which)
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    return (
        select(DagVersion.dag_id, *columns)
        .join(latest, and_(latest.c.dag_id == DagVersion.dag_id, latest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
    )


def stored_definitions(session: Session, dag_ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The latest version of each DAG, leaving out those that are not JSON of the known shape."""
    return _parsed(session.execute(of_latest_versions(DagVersion.dag_id.in_(dag_ids), *_CONTENT)))


def definitions_by_id(session: Session, ids: Collection[UUID]) -> Iterator[tuple[UUID, dict[str, Any]]]:
    return _parsed(session.execute(select(SerializedDagModel.id, *_CONTENT).where(SerializedDagModel.id.in_(ids))))


def _parsed(rows: Iterable[Any]) -> Iterator[tuple[Any, dict[str, Any]]]:
    for key, text, compressed in rows:
        try:
            stored = dict(json.loads(zlib.decompress(compressed) if compressed else text)["dag"])
        except (KeyError, TypeError, ValueError, zlib.error):
            continue
        yield key, stored
