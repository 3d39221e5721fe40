"""The latest stored definition of each DAG."""

from __future__ import annotations

import json
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import Text, and_, cast, func, select
from sqlalchemy.orm import Session

from weave_airflow.collect.stored import read_stored
from weave_airflow.model.snapshot import Dag
from weave_airflow.settings import settings


def read_definitions(session: Session, dag_ids: Collection[str]) -> list[Dag]:
    own_maps = settings().operators
    dags = {dag_id: Dag(dag_id, unreadable=True) for dag_id in sorted(dag_ids)}
    for dag_id, stored in stored_definitions(session, dag_ids):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            dags[dag_id] = read_stored(dag_id, stored, own_maps)
    homes = select(DagModel.dag_id, DagModel.bundle_name, DagModel.is_stale).where(DagModel.dag_id.in_(dag_ids))
    for dag_id, bundle, stale in session.execute(homes):
        dags[dag_id] = replace(dags[dag_id], bundle=bundle, stale=stale)
    return list(dags.values())


def stored_definitions(session: Session, dag_ids: Collection[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The latest version of each DAG, leaving out those that are not JSON of the known shape."""
    latest = (
        select(DagVersion.dag_id, func.max(DagVersion.version_number).label("number"))
        .where(DagVersion.dag_id.in_(dag_ids))
        .group_by(DagVersion.dag_id)
        .subquery()
    )
    query = (
        # As text, so that one damaged row cannot fail the query.
        select(DagVersion.dag_id, cast(SerializedDagModel._data, Text), SerializedDagModel._data_compressed)
        .join(latest, and_(latest.c.dag_id == DagVersion.dag_id, latest.c.number == DagVersion.version_number))
        .join(SerializedDagModel, SerializedDagModel.dag_version_id == DagVersion.id)
    )
    for dag_id, text, compressed in session.execute(query):
        try:
            stored = dict(json.loads(zlib.decompress(compressed) if compressed else text)["dag"])
        except (KeyError, TypeError, ValueError, zlib.error):
            continue
        yield dag_id, stored
