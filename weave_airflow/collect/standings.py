"""The tags, owners and state of DAGs, by which alerts are routed and ended."""

from __future__ import annotations

from collections.abc import Collection

from airflow.models.dag import DagModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from weave_airflow.collect.definitions import id_of_file
from weave_airflow.collect.labels import tags_of
from weave_airflow.model.alert import Standing
from weave_airflow.model.finding import FILE_PREFIX


def read_standings(session: Session, dag_ids: Collection[str]) -> dict[str, Standing]:
    """A deleted DAG has none. A file has one only when Airflow parses a DAG from it."""
    tags = tags_of(session, dag_ids)
    dags = select(DagModel.dag_id, DagModel.owners, DagModel.is_paused, DagModel.is_stale)
    standings = {
        dag_id: Standing(tuple(tags[dag_id]), tuple(owners.split(",")) if owners else (), bool(paused), bool(stale))
        for dag_id, owners, paused, stale in session.execute(dags.where(DagModel.dag_id.in_(dag_ids)))
    }
    if files := {id_ for id_ in dag_ids if id_.startswith(FILE_PREFIX)}:
        parsed = session.execute(select(DagModel.bundle_name, DagModel.relative_fileloc).where(~DagModel.is_stale))
        standings |= dict.fromkeys(files & {id_of_file(*home) for home in parsed}, Standing())
    return standings
