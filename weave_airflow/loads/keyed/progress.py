"""How far a keyed load has read its source, in the source's own times. The next load reads on from there."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed import following
from weave_airflow.loads.keyed.columns import LoadPlan, TargetColumn
from weave_airflow.loads.keyed.following import as_moment
from weave_airflow.loads.keyed.working_tables import STAGE
from weave_airflow.loads.terms import InvalidLoadError

# A source's clock may be in any zone.
_CLOCK_MARGIN = timedelta(days=1)


class Progress:
    """Made before the source is read."""

    def __init__(self, db: Writer, since: datetime) -> None:
        self._db, self._since, self._began = db, since, datetime.now(UTC)
        # What an open transaction has written is dated as far back as its start, and cannot be seen yet.
        self._unseen = db.oldest_transaction()
        self._compared: list[datetime | None] = []

    def ask(self, sources: Sequence[object]) -> None:
        """Call it before their rows are read, so that all which the answers cover is among those."""
        for source in sources:
            dialect = self._db.dialect
            asked = following.questions(source, dialect, self._since, self._began) if isinstance(source, str) else None
            answers = [self._answer(question) for question in asked or ()]
            if asked is None or any(not rows or (rows[0][0] and not as_moment(rows[0][0])) for rows in answers):
                self._compared = []
                return
            self._compared += [as_moment(rows[0][0]) for rows in answers]

    def by_clock(self) -> datetime:
        return self._rounded(self._began - _CLOCK_MARGIN)

    def reached(self, plan: LoadPlan, column: TargetColumn | None) -> datetime | None:
        """Call it once the rows are staged. None if there was nothing to read."""
        if column:
            value = self._latest(column)
            if value is not None and not as_moment(value):
                raise InvalidLoadError(f'bookmark_column names "{column.name}", which holds no dates or times.')
            times = [as_moment(value)]
        elif self._compared:
            times = self._compared
        elif self._db.rows(f"SELECT 1 FROM {STAGE} LIMIT 1"):
            # Any of these may be the one that the source went by.
            recent = (field for field in plan.fields if self._lies_in_window(field))
            times = [self._began - _CLOCK_MARGIN, *(as_moment(self._latest(field)) for field in recent)]
        else:
            return None
        earliest = min(filter(None, times), default=None)
        return earliest and self._rounded(earliest)

    def _rounded(self, moment: datetime) -> datetime:
        """It is shown in Airflow, where no row's own value belongs."""
        return (moment - self._unseen).replace(second=0, microsecond=0)

    def _lies_in_window(self, field: TargetColumn) -> bool:
        if not _is_time(field):
            return False
        earlier = f"SELECT 1 FROM {STAGE} WHERE {field.slot} < '{(self._since - _CLOCK_MARGIN).isoformat(' ')}' LIMIT 1"
        return not self._db.rows(earlier)

    def _latest(self, field: TargetColumn) -> Any:
        """False if it cannot be compared with a time."""
        if not (field.is_text or _is_time(field)):
            return False
        return self._db.rows(self._db.fetchable(following.latest(field.slot, STAGE, self._began)))[0][0]

    def _answer(self, question: str) -> list[tuple[Any, ...]]:
        """No row if the database refuses the question, as it does one taken from a correlated subquery."""
        return self._db.rows_if_it_can(self._db.fetchable(question))


def _is_time(field: TargetColumn) -> bool:
    return bool(re.fullmatch(r"(date|datetime|timestamp\w*)(\(\d\))?( with\w* time zone)?", field.type.lower()))
