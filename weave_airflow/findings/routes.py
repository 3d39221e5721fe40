"""The public routes. Each covers only the DAGs that its user may read."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import AwareDatetime, BaseModel, Field, StringConstraints, field_validator

from weave_airflow.airflow_io.access import User
from weave_airflow.db.sessions import Db
from weave_airflow.db.state import require_migrated
from weave_airflow.findings import reports
from weave_airflow.findings.access import FINDING_ID, Editable, SignedIn, reader_of
from weave_airflow.findings.inbox import inbox
from weave_airflow.findings.report.document import as_document, finding_document, timestamp
from weave_airflow.findings.report.model import Report
from weave_airflow.findings.report.text import Length, as_text
from weave_airflow.findings.snoozing import set_snooze
from weave_airflow.findings.store import messages
from weave_airflow.model.finding import Snooze

MOST_IDS = 1000
MOST_SNOOZE_DAYS = 366

router = APIRouter()
Format = Annotated[Literal["json", "text"], Query(alias="format")]
All = Annotated[bool, Query(alias="all")]


class FindingIds(BaseModel):
    ids: list[Annotated[str, Field(pattern=FINDING_ID)]] = Field(max_length=MOST_IDS)


class Reasoned(FindingIds):
    reason: Annotated[
        str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500, pattern=r"^[^\x00]*$")
    ]


class Snoozing(Reasoned):
    until: AwareDatetime

    @field_validator("until")
    @classmethod
    def _is_ahead(cls, until: datetime) -> datetime:
        if not timedelta(0) < until - datetime.now(UTC) <= timedelta(days=MOST_SNOOZE_DAYS):
            raise ValueError(f"a snooze must end in the future, and within {MOST_SNOOZE_DAYS} days")
        return until


class MessageIds(BaseModel):
    ids: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(max_length=MOST_IDS)


@router.get("/report")
def get_report(
    reader: SignedIn, session: Db, dag_id: str | None = None, form: Format = "json", everything: All = False
) -> Response:
    return _answer(reports.stored_report(session, reader, dag_id), form, everything)


@router.get("/digest")
def get_digest(reader: SignedIn, session: Db, form: Format = "json", everything: All = False) -> Response:
    return _answer(reports.digest(session, reader), form, everything)


@router.post("/read", status_code=204)
def mark_read(reader: SignedIn, session: Db, body: FindingIds) -> None:
    reports.set_read(session, reader, body.ids, read=True)
    session.commit()


@router.post("/unread", status_code=204)
def mark_unread(reader: SignedIn, session: Db, body: FindingIds) -> None:
    reports.set_read(session, reader, body.ids, read=False)
    session.commit()


@router.post("/snooze", status_code=204)
def snooze(editable: Editable, reader: SignedIn, session: Db, body: Snoozing) -> None:
    assert reader.name is not None
    set_snooze(session, reader, editable, body.ids, Snooze(reader.name, body.reason, body.until))
    session.commit()


@router.post("/unsnooze", status_code=204)
def unsnooze(editable: Editable, reader: SignedIn, session: Db, body: FindingIds) -> None:
    set_snooze(session, reader, editable, body.ids, None)
    session.commit()


@router.get("/messages")
def get_messages(user: User, session: Db) -> dict[str, Any]:
    # Every open tab of Airflow's asks, and most often there is no need to work out which DAGs its user may see.
    require_migrated(session)
    has_any = messages.has_any(session, user.get_name())
    session.rollback()
    return {
        "messages": [
            {
                "id": each.message.id,
                "kind": each.message.kind.value,
                "created_at": timestamp(each.message.created_at),
                "dag_id": each.message.dag_id,
                "run_id": each.message.run_id,
                "text": each.text,
                "findings": [finding_document(finding) for finding in each.findings],
            }
            for each in (inbox(session, reader_of(user, session)) if has_any else ())
        ]
    }


@router.post("/messages/dismiss", status_code=204)
def dismiss_messages(reader: SignedIn, session: Db, body: MessageIds) -> None:
    assert reader.name is not None
    messages.dismiss(session, reader.name, body.ids)
    session.commit()


def _answer(report: Report, form: Format, everything: bool) -> Response:
    if form == "text":
        text = as_text(report, Length.EVERYTHING if everything else Length.ONE_SCREEN)
        return PlainTextResponse(text + "\n", headers={"X-Content-Type-Options": "nosniff"})
    return JSONResponse(as_document(report))
