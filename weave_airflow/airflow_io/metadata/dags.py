"""Which DAGs the deployment has, what Airflow's own pages say of them, and whether the scan can be started."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from airflow.configuration import conf
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.errors import ParseImportError
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from weave_airflow.airflow_io.metadata.definitions import id_of_file
from weave_airflow.airflow_io.storage import among
from weave_airflow.model.finding import FILE_PREFIX
from weave_airflow.model.keys import SCAN_DAG_ID
from weave_airflow.model.snapshot import RECENT_DAYS


def list_dag_ids(session: Session, now: datetime) -> list[str]:
    """A DAG whose file is broken, or went while the DAG was in use, still counts. So does a broken file with no DAG."""
    since = now - timedelta(days=RECENT_DAYS)
    ran = select(DagRun.id).where(DagRun.dag_id == DagModel.dag_id, DagRun.end_date >= since).exists()
    counts = or_(~DagModel.is_stale, ran)
    errors = session.execute(select(ParseImportError.bundle_name, ParseImportError.filename))
    broken = {id_of_file(bundle, file) for bundle, file in errors}
    if not broken:
        return sorted(session.connection().scalars(select(DagModel.dag_id).where(counts)).all())
    dag_ids, accounted_for = [], set()
    homes = select(DagModel.dag_id, DagModel.bundle_name, DagModel.relative_fileloc, counts)
    for dag_id, bundle, file, does_count in session.connection().execute(homes).all():
        if (file_id := id_of_file(bundle, file)) in broken or does_count:
            dag_ids.append(dag_id)
            accounted_for.add(file_id)
    return sorted([*dag_ids, *(broken - accounted_for)])


def parsed_dag_ids(session: Session) -> list[str]:
    return list(session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale)))


@dataclass(frozen=True, slots=True)
class DagStatus:
    """What Airflow says of a DAG now."""

    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    paused: bool = False
    stale: bool = False


def tags_of(session: Session, dag_ids: Collection[str]) -> dict[str, list[str]]:
    """One that has none gives an empty list, and is not among the keys."""
    tags, wanted = defaultdict(list), set(dag_ids)
    rows = session.execute(select(DagTag.dag_id, DagTag.name).where(among(DagTag.dag_id, wanted))).all()
    for dag_id, name in sorted(tuple(row) for row in rows if row.dag_id in wanted):
        tags[dag_id].append(name)
    return tags


def owners_of(session: Session, dag_ids: Collection[str]) -> dict[str, list[str]]:
    """Airflow's default owner is nobody."""
    nobody = {"", conf.get("operators", "default_owner")}
    rows = session.execute(select(DagModel.dag_id, DagModel.owners).where(DagModel.dag_id.in_(dag_ids)))
    return {dag_id: sorted({name.strip() for name in (owners or "").split(",")} - nobody) for dag_id, owners in rows}


def descriptions_of(session: Session, dag_ids: Collection[str]) -> dict[str, str | None]:
    rows = session.execute(select(DagModel.dag_id, DagModel.description).where(DagModel.dag_id.in_(dag_ids)))
    return {row.dag_id: row.description for row in rows}


def scan_is_running(session: Session) -> bool:
    waiting = select(DagRun.id).where(DagRun.dag_id == SCAN_DAG_ID, DagRun.state.in_(("queued", "running")))
    return session.scalar(waiting.limit(1)) is not None


def why_no_scan(session: Session) -> str | None:
    paused = session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == SCAN_DAG_ID, ~DagModel.is_stale))
    if paused is None:
        return f'Airflow has no DAG "{SCAN_DAG_ID}". `weave init` writes it.'
    return f'The DAG "{SCAN_DAG_ID}" is paused.' if paused else None


def read_dag_status(session: Session, dag_ids: Collection[str]) -> dict[str, DagStatus]:
    """A deleted DAG has none. A file has one only when Airflow parses a DAG from it."""
    tags = tags_of(session, dag_ids)
    dags = select(DagModel.dag_id, DagModel.owners, DagModel.is_paused, DagModel.is_stale)
    statuses = {
        dag_id: DagStatus(tuple(tags[dag_id]), tuple(owners.split(",")) if owners else (), bool(paused), bool(stale))
        for dag_id, owners, paused, stale in session.execute(dags.where(DagModel.dag_id.in_(dag_ids)))
    }
    if files := {id_ for id_ in dag_ids if id_.startswith(FILE_PREFIX)}:
        parsed = session.execute(select(DagModel.bundle_name, DagModel.relative_fileloc).where(~DagModel.is_stale))
        statuses |= dict.fromkeys(files & {id_of_file(*home) for home in parsed}, DagStatus())
    return statuses


def start_scan(session: Session, conf: dict[str, bool]) -> None:
    from airflow.api.common.trigger_dag import trigger_dag
    from airflow.utils.types import DagRunTriggeredByType

    trigger_dag(
        SCAN_DAG_ID, triggered_by=DagRunTriggeredByType.OPERATOR, conf=conf, replace_microseconds=False, session=session
    )
