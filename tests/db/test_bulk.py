import random
from datetime import UTC, datetime, timedelta, timezone

import pytest
from sqlalchemy import delete, insert, select
from sqlalchemy.exc import IntegrityError

from weave_airflow.db.bulk import insert_all
from weave_airflow.db.tables import outcome, snooze

PIECES = ("\\", "\\N", "\\.", "\t", "\n", "\r\n", "'", '"', "%s", "é", "😀", "null", "")
NOW = datetime(2026, 3, 1, 12, 0, 0, 123456, UTC)


def test_rows_are_stored_as_a_plain_insert_stores_them(session):
    dice = random.Random(1)

    def text():
        return "".join(dice.choices(PIECES, k=dice.randrange(4)))

    def moment():
        return NOW.astimezone(timezone(timedelta(hours=dice.randint(-9, 9))))

    outcomes = [
        {"dag_id": str(n), "family": text(), "as_of": moment(), "failed": n % 2 == 0, "digest": text()}
        | {"task_ids": [text()], "covered": (), "unchecked": [1.5], "remembered": dice.choice([None, {text(): n}])}
        | {"fingerprint": dice.choice([None, text()]), "expires_at": dice.choice([None, moment()])}
        for n in range(100)
    ]
    # One of its columns has a key that is not its name.
    snoozes = [{each.key: text() for each in snooze.c} | {"until": moment()}]
    for table, rows in ((outcome, outcomes), (snooze, snoozes)):
        stored = select(table).order_by(*table.primary_key)
        session.execute(insert(table), rows)
        expected = session.execute(stored).all()
        session.execute(delete(table))
        insert_all(session, table, rows)
        assert session.execute(stored).all() == expected
        session.rollback()
        assert session.execute(stored).all() == []


def test_a_refusal_is_raised_as_any_other_statements_is(session):
    row = {each.key: "x" for each in snooze.c} | {"until": NOW}
    with pytest.raises(IntegrityError):
        insert_all(session, snooze, [row, row])
