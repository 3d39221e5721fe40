"""Where a deployed DAG's file is on this machine, if it is here at all."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.models.dag import DagModel
from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.models.log import Log
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session


@dataclass(frozen=True, slots=True)
class Place:
    bundle: str
    # Relative to the bundle.
    name: str
    # Every DAG that Airflow has had from the file.
    dag_ids: frozenset[str]
    root: Path = Path()
    # Its own path, then the links to it that Airflow also parses.
    paths: tuple[Path, ...] = ()
    source: bytes = b""
    # Why there are no paths, as a clause.
    absent: str | None = None


def find_place(session: Session, dag_id: str) -> Place | None:
    home = session.execute(
        select(DagModel.bundle_name, DagModel.relative_fileloc).where(DagModel.dag_id == dag_id)
    ).first()
    if home is None:
        return None
    bundle, name = home.bundle_name, home.relative_fileloc or ""
    rows = session.execute(select(DagModel.dag_id, DagModel.relative_fileloc).where(DagModel.bundle_name == bundle))
    names = {row.dag_id: row.relative_fileloc or "" for row in rows}

    def made_from(files: Iterable[str]) -> frozenset[str]:
        wanted = set(files)
        return frozenset(id_ for id_, file in names.items() if file in wanted)

    try:
        root, source = _read(bundle, name)
    except _AbsentError as error:
        return Place(bundle, name, made_from([name]), absent=str(error))
    same = [name, *sorted(other for other in set(names.values()) - {name} if _is_same(root / other, root / name))]
    return Place(bundle, name, made_from(same), root, tuple(root / each for each in same), source)


def ask_to_reparse(session: Session, place: Place) -> None:
    """Does what Airflow's own Reparse button does. The request may be waiting already."""
    with suppress(IntegrityError), session.begin_nested():
        session.add(DagPriorityParsingRequest(place.bundle, place.name))


class _AbsentError(Exception):
    pass


def _read(bundle_name: str, name: str) -> tuple[Path, bytes]:
    try:
        bundle = DagBundlesManager().get_bundle(bundle_name)
        root = None if bundle.supports_versioning else bundle.path
    except Exception as error:
        # A bundle's class is a provider's or the deployment's, and only the DAG processor needs it to work.
        raise _AbsentError(f'its bundle "{bundle_name}" is not set up on the API server') from error
    if root is None:
        raise _AbsentError(f'its file is in the versioned bundle "{bundle_name}", which the API server does not fetch')
    if root.is_relative_to(bundle.base_dir):
        raise _AbsentError(f'its file is a copy that the bundle "{bundle_name}" fetches from elsewhere')
    if any(part.lower().endswith(".zip") for part in Path(name).parts):
        raise _AbsentError("its file is inside an archive")
    try:
        return root, (root / name).read_bytes()
    except OSError as error:
        raise _AbsentError("its file is not on the API server's machine, or cannot be read there") from error


def _is_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def audit(session: Session, event: str, user: str | None, dag_id: str, extra: object) -> None:
    session.add(Log(event, owner=user, dag_id=dag_id, extra=json.dumps(extra)))
    session.flush()
