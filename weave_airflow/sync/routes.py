"""The routes of the Sync Dependencies window. They are not public."""

from __future__ import annotations

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel, Field

from weave_airflow.airflow_io.access import User, may_read_code
from weave_airflow.checks.order.suggestions import Edge
from weave_airflow.db.sessions import Db
from weave_airflow.findings.access import FINDING_ID, Editable, SignedIn
from weave_airflow.findings.report.document import timestamp
from weave_airflow.sync import edits
from weave_airflow.sync.edits import ChangedError, LockedError
from weave_airflow.sync.examiner import MOST_PROCESSES, BusyError
from weave_airflow.sync.memory import Change
from weave_airflow.sync.patching.diff import patch_file, unified_diff
from weave_airflow.sync.review import DagReview, Reviewer, review

MOST_CHOSEN = 10_000

# Those that wait on a process leave four for the quick ones.
_turns = asyncio.Semaphore(MOST_PROCESSES + 4)


async def _turn(user: User) -> AsyncIterator[None]:
    """Asks for the user first, so that a stranger takes no turn."""
    if _turns.locked():
        raise HTTPException(429, "Weave is busy with other windows. Try again in a moment.", {"Retry-After": "1"})
    async with _turns:
        try:
            yield
        except BusyError as error:
            raise HTTPException(429, str(error), {"Retry-After": "5"}) from None
        except ChangedError as error:
            raise HTTPException(409, str(error)) from None
        except LockedError as error:
            raise HTTPException(423, str(error)) from None


def _reviewer(user: User, editable: Editable, reader: SignedIn) -> Reviewer:
    readable = reader.may_read or frozenset()
    return Reviewer(reader, editable, lambda dag_ids: readable.issuperset(dag_ids) and may_read_code(user, dag_ids))


router = APIRouter(prefix="/sync", dependencies=[Depends(_turn, scope="function")])
Reviewing = Annotated[Reviewer, Depends(_reviewer)]


class Shown(BaseModel):
    dag_id: str = Field(max_length=250)
    token: str = Field(pattern=r"^[0-9a-f]{64}$")


class Ticked(Shown):
    ids: frozenset[Annotated[str, Field(pattern=FINDING_ID)]] = Field(max_length=MOST_CHOSEN)


class Chosen(Ticked):
    ids: frozenset[Annotated[str, Field(pattern=FINDING_ID)]] = Field(min_length=1, max_length=MOST_CHOSEN)


@router.get("")
def get_review(reviewer: Reviewing, session: Db, dag_id: Annotated[str, Query(max_length=250)]) -> dict[str, Any]:
    return _document(review(session, reviewer, dag_id))


@router.post("/patch")
def patch(reviewer: Reviewing, session: Db, body: Ticked) -> dict[str, Any]:
    current = review(session, reviewer, body.dag_id)
    found = edits.preview(current, body.token, body.ids)
    versions = (current.place.name, current.place.source, found.after)
    return {
        "gone": [id_ for id_, suggestion in current.suggestions.items() if suggestion.edge in found.gone],
        "lock": found.lock,
        "no_patch": found.unsafe,
        "patch": {
            "file": current.place.name,
            "text": unified_diff(*versions),
            "base64": b64encode(patch_file(*versions)).decode(),
        }
        if found.after
        else None,
    }


@router.post("/apply")
def apply(reviewer: Reviewing, session: Db, body: Chosen) -> dict[str, Any]:
    edits.apply(session, reviewer, review(session, reviewer, body.dag_id), body.token, body.ids)
    return _document(review(session, reviewer, body.dag_id))


@router.post("/undo")
def undo(reviewer: Reviewing, session: Db, body: Shown) -> dict[str, Any]:
    edits.undo(session, reviewer, review(session, reviewer, body.dag_id), body.token)
    return _document(review(session, reviewer, body.dag_id))


@router.post("/redo")
def redo(reviewer: Reviewing, session: Db, body: Shown) -> dict[str, Any]:
    edits.redo(session, reviewer, review(session, reviewer, body.dag_id), body.token)
    return _document(review(session, reviewer, body.dag_id))


def _document(shown: DagReview) -> dict[str, Any]:
    return {
        "token": shown.token,
        "scanned_at": shown.scanned_at and timestamp(shown.scanned_at),
        "suggestions": [
            {
                "id": id_,
                **_ends(each.edge),
                "table": each.table,
                "ticked": each.ticked,
                "unticked": each.unticked,
                "line": each.edge.to_paste,
            }
            for id_, each in shown.suggestions.items()
        ],
        "wrong_order": [_ends(each.edge) | {"table": each.table} for each in shown.wrong_order],
        "unchecked": shown.unchecked,
        "overtaken": shown.overtaken,
        "lock": shown.lock,
        "no_patch": shown.no_patch,
        "no_edit": shown.no_edit,
        "undo": _pairs(shown.undo),
        "redo": _pairs(shown.redo),
    }


def _pairs(change: Change | None) -> list[dict[str, str]]:
    return [_ends(edge) for edge in (change.edges if change else ())]


def _ends(edge: Edge) -> dict[str, str]:
    return {"writer": edge.upstream, "reader": edge.downstream}
