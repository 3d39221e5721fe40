"""The routes for Weave's own tasks and callback."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial
from typing import Annotated, TypeVar

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.checks.rule import Needs
from weave_airflow.db.sessions import Db
from weave_airflow.db.tables import MAX_USER_NAME
from weave_airflow.findings.store import messages
from weave_airflow.model.across.history import Past, Question
from weave_airflow.model.keys import DIGEST_DAG_ID, SCAN_DAG_ID
from weave_airflow.model.snapshot import Dag
from weave_airflow.scan import background, parse_store, run_end
from weave_airflow.scan import deployment as deployment
from weave_airflow.scan.access import callback, task_of
from weave_airflow.scan.protocol import NewParses, Plan, Publication, Shard, SnapshotPage
from weave_airflow.scan.snapshot import DatabaseSource

T = TypeVar("T")

router = APIRouter()
_PAGE, _DAG, _PAST = TypeAdapter(SnapshotPage), TypeAdapter(Dag), TypeAdapter(Past)
_SCAN_TASK = [Depends(task_of(SCAN_DAG_ID))]


class EndedRun(BaseModel):
    dag_id: str = Field(max_length=250)
    run_id: str = Field(max_length=250)


@router.get("/plan", dependencies=_SCAN_TASK)
def plan(session: Db) -> Plan:
    return deployment.plan(session)


@router.get("/seal-key", dependencies=_SCAN_TASK)
def seal_key(session: Db) -> str:
    key = deployment.seal_key(session)
    session.commit()
    return key


@router.get("/snapshot", dependencies=_SCAN_TASK)
def page(
    session: Db,
    number: int,
    of: Annotated[int, Query(ge=1)],
    after: str = "",
    needs: Annotated[int, Query(ge=0, le=(~Needs(0)).value)] = Needs.RUNS.value,
) -> Response:
    found = deployment.snapshot_page(session, Shard(number, of), after, Needs(needs))
    return Response(_PAGE.dump_json(found), media_type="application/json")


@router.get("/definition", dependencies=_SCAN_TASK)
def definition(session: Db, dag_id: str) -> Response:
    [found] = DatabaseSource(session, [dag_id], datetime.now(UTC)).pages(Needs.DEFINITIONS)
    return Response(_DAG.dump_json(found.dags[0]), media_type="application/json")


async def _body(request: Request) -> bytes:
    """A declared body would be read and parsed before the handshake, and this one may be large."""
    return await request.body()


def _mismatch() -> HTTPException:
    return HTTPException(422, "The body is not in this Weave's form. Install one version of Weave everywhere.")


def _read(body: bytes, kind: type[T]) -> T:
    try:
        return TypeAdapter(kind).validate_json(body)
    except ValidationError:
        raise _mismatch() from None


@router.post("/parses", dependencies=_SCAN_TASK)
def keep_parses(session: Db, body: Annotated[bytes, Depends(_body)]) -> None:
    parse_store.save(session, _read(body, NewParses).by_dag)
    session.commit()


@router.post("/past", dependencies=_SCAN_TASK)
def past(session: Db, body: Annotated[bytes, Depends(_body)]) -> Response:
    question = _read(body, Question)
    return Response(
        _PAST.dump_json(DatabaseSource(session, (), question.now).past(question)), media_type="application/json"
    )


@router.post("/publish", dependencies=_SCAN_TASK)
def publish(session: Db, body: Annotated[bytes, Depends(_body)]) -> int:
    publication = _read(body, Publication)
    if any(failure.family not in FAMILIES for failure in publication.failures):
        raise _mismatch()
    stored = deployment.publish(session, publication)
    session.commit()
    background.submit(run_end.catch_up)
    return stored


@router.post("/digest", dependencies=[Depends(task_of(DIGEST_DAG_ID))])
def digest(session: Db, user: Annotated[str, Body(min_length=1, max_length=MAX_USER_NAME)]) -> None:
    messages.leave_digest(session, user, datetime.now(UTC))
    session.commit()


@router.post("/run-ended", status_code=202, dependencies=[Depends(callback)])
def run_ended(run: EndedRun) -> None:
    """The answer is the same whether or not there is such a run, so the secret reveals nothing."""
    if not background.submit(partial(run_end.evaluate_run, dag_id=run.dag_id, run_id=run.run_id)):
        raise HTTPException(429, f"{background.MOST_WAITING:,} run ends are waiting. The next scan will catch up.")
