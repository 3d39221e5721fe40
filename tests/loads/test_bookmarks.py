"""No row of a source is passed over, however late it shows and whichever clock dated it."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from tests.loads.parcels import ATTEMPT, bookmark, create, held, load
from weave_airflow.loads.keyed.columns import BEGINNING, OVERLAP
from weave_airflow.loads.terms import InvalidLoadError

NOW = datetime.now(UTC).replace(second=30, microsecond=0)
DOCUMENTED = "SELECT id, code FROM crm WHERE changed_at >= '{}'"


def source(wh, kind="timestamp"):
    create(wh, columns="id integer, code text")
    wh.run(f"CREATE TABLE crm (id integer, code text, changed_at {kind})")


def write(wh, key, hours_ago, zone="UTC"):
    local = (NOW - timedelta(hours=hours_ago)).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
    wh.run(f"INSERT INTO crm VALUES ({key}, 'a', '{local}')")


def loaded(wh, text=DOCUMENTED, **options):
    load(text.format if isinstance(text, str) else text, incremental=True, **options)
    return [row[0] for row in held(wh)]


def minute(hours_ago):
    return (NOW - timedelta(hours=hours_ago)).replace(second=0)


@pytest.mark.parametrize("overlap", [OVERLAP, timedelta(0)])
def test_a_row_that_commits_after_the_load_is_loaded_by_the_next(pg, overlap):
    source(pg, "timestamptz")
    with pg.connect() as writer, writer.transaction():
        writer.execute("INSERT INTO crm VALUES (1, 'a', now())")
        pg.run("INSERT INTO crm VALUES (2, 'a', now())")
        assert loaded(pg, overlap=overlap) == [2]
    assert loaded(pg, overlap=overlap) == [1, 2]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
def test_a_column_of_local_times_loses_nothing(wh, zone):
    source(wh)
    write(wh, 1, 0.5, zone)
    assert loaded(wh) == [1]
    write(wh, 2, 0, zone)
    assert loaded(wh) == [1, 2]


def test_local_times_that_are_compared_as_times_with_a_zone_lose_nothing(pg):
    pg.run(f"ALTER DATABASE {pg.connection['schema']} SET timezone = 'Asia/Tokyo'")
    source(pg)
    write(pg, 1, 100, "Asia/Tokyo")
    assert loaded(pg, DOCUMENTED + "::timestamptz") == [1]
    assert bookmark() in (minute(100), minute(100.02))


@pytest.mark.parametrize(
    "text",
    [
        DOCUMENTED,
        "\ufeffSELECT id, code FROM crm c WHERE ('{}') < c.changed_at;\r\n",
        "WITH a AS (SELECT * FROM crm), b AS (SELECT * FROM a WHERE changed_at > '{}') SELECT id, code FROM b",
        "SELECT c.id, d.code FROM crm c JOIN crm d ON d.id = c.id AND d.changed_at BETWEEN '{}' AND '2200-01-01'",
        "SELECT id, max(code) AS code FROM crm WHERE coalesce(changed_at, NULL) >= '{0:%Y-%m-%d}' GROUP BY id",
    ],
)
def test_a_copy_that_is_days_behind_is_followed_and_only_its_end_is_read_again(wh, text):
    source(wh)
    write(wh, 1, 500)
    write(wh, 2, 200)
    assert loaded(wh, text) == [1, 2]
    assert bookmark() == minute(200)
    wh.run("UPDATE crm SET code = 'unseen' WHERE id = 1")
    write(wh, 3, 201)
    write(wh, 4, 100)
    assert loaded(wh, text) == [1, 2, 3, 4]
    assert (held(wh)[0], bookmark()) == ((1, "a"), minute(100))


def test_a_row_dated_in_the_future_does_not_carry_the_bookmark_along(wh):
    source(wh)
    write(wh, 1, 50)
    write(wh, 2, -9000)
    assert (loaded(wh), bookmark()) == ([1, 2], minute(50))


def test_the_bookmark_waits_for_the_input_that_is_furthest_behind(wh):
    source(wh)
    write(wh, 1, 1)
    wh.run("CREATE TABLE gone (id integer, gone_at timestamp)", f"INSERT INTO gone VALUES (9, '{minute(70):%F %T}')")
    loaded(wh, deletes="SELECT id FROM gone WHERE gone_at >= '{}'".format)
    assert bookmark() == minute(70)


@pytest.mark.parametrize("column", [None, "Changed_At"])
def test_a_dataframe_is_followed_by_its_own_times(wh, column):
    create(wh, columns="id integer, changed_at timestamp")
    rows = pd.DataFrame({"id": [1, 2, 3], "changed_at": [minute(400), minute(300), minute(200)]})
    for there in (2, 3):
        copy = rows[:there]
        loaded(wh, lambda since, copy=copy: copy[copy.changed_at >= since], bookmark_column=column)
        assert (len(held(wh)), bookmark()) == (there, copy.changed_at.max())


@pytest.mark.parametrize(
    "text",
    [
        "SELECT id, code FROM crm c WHERE EXISTS (SELECT 1 FROM crm d WHERE d.id = c.id AND d.changed_at >= '{}')",
        "SELECT id, code FROM crm WHERE NOT (changed_at < '{}')",
    ],
)
def test_where_no_column_can_be_followed_the_clock_is_with_a_day_to_spare(wh, text):
    source(wh)
    assert (loaded(wh, text), bookmark()) == ([], None)
    write(wh, 1, 1, "Pacific/Pago_Pago")
    assert loaded(wh, text) == [1]
    assert minute(24.1) <= bookmark() <= datetime.now(UTC) - timedelta(days=1)
    write(wh, 2, 1, "Pacific/Pago_Pago")
    assert loaded(wh, text) == [1, 2]


@pytest.mark.parametrize(("column", "words"), [("changed_at", "not among the columns"), ("id", "no dates or times")])
def test_a_bookmark_column_that_cannot_be_followed_is_refused(wh, column, words):
    source(wh)
    write(wh, 1, 1)
    with pytest.raises(InvalidLoadError, match=words):
        loaded(wh, bookmark_column=column)
    assert held(wh) == []


def test_it_moves_only_after_a_clean_load_and_each_task_has_its_own(wh):
    source(wh)
    seen = []

    def noting(since):
        seen.append(since)
        return DOCUMENTED.format(since)

    write(wh, 1, 30)
    loaded(wh, noting)
    write(wh, 2, 20)
    write(wh, "NULL", 20)
    assert [loaded(wh, noting, tolerant=tolerant) for tolerant in (False, True)] == [[1], [1, 2]]
    wh.run("DELETE FROM crm WHERE id IS NULL")
    loaded(wh, noting)
    assert (seen, bookmark()) == ([BEGINNING, *[minute(30) - OVERLAP] * 3], minute(20))
    assert bookmark(replace(ATTEMPT, task_id="from_another_source")) is None


def test_a_bookmark_as_the_first_release_kept_it_is_read_on_from(wh):
    source(wh)
    columns = "target text, dag_id text, task_id text, map_index integer, bookmark text NOT NULL, run_id text NOT NULL"
    wh.run(
        f"CREATE TABLE weave_bookmarks ({columns}, PRIMARY KEY (target, dag_id, task_id, map_index))",
        f"INSERT INTO weave_bookmarks VALUES ('parcels', 'estate', 'load', -1, '{minute(10):%F %T}.123456+00:00', 'r')",
    )
    write(wh, 1, 13)
    write(wh, 2, 9)
    assert loaded(wh) == [2]
