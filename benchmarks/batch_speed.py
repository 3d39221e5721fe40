"""What it costs to measure 100,000 rows that are added to an indexed table of 20,000,000, against one of 200,000."""

import os
import statistics
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from tests.support.feed import Feed
from tests.support.profiling import profiler_of
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.model.tables import Table

BATCH, ROUNDS = 100_000, 5
DAYS = {"small": 2, "large": 200}
TODAY = datetime(2026, 6, 1, tzinfo=UTC)
ROWS = f"""SELECT n AS order_id, DATE '{TODAY:%Y-%m-%d}' + floor(n / {BATCH}.0)::int AS day,
    'r' || abs(n % 5) AS region, (random() * 1000)::int AS shop_id,
    1 + (random() * 9)::int AS units, random() * 100 AS amount
    FROM generate_series({{}}, {{}} - 1) n"""

if __name__ == "__main__":
    with Postgres() as postgres, postgres.connect(database := postgres.new_database()) as db, quiet_airflow():
        os.environ["AIRFLOW_CONN_WH"] = postgres.connection(database)
        feeds, seconds = {}, {name: list[float]() for name in DAYS}
        for name, days in DAYS.items():
            db.execute(f"CREATE UNLOGGED TABLE {name} AS {ROWS.format(-days * BATCH, 0)}")
            db.execute(f"CREATE INDEX ON {name} (day)")
            db.execute(f"VACUUM ANALYZE {name}")
            feeds[name] = Feed(partial(profiler_of, "wh"), Table("", "", "public", name), is_seen_first=True)
        for number in range(ROUNDS + 1):
            for name, feed in feeds.items():

                def insert(name: str = name, number: int = number) -> None:
                    started = time.perf_counter()
                    db.execute(f"INSERT INTO {name} {ROWS.format(number * BATCH, (number + 1) * BATCH)}")
                    seconds[name].append(started - time.perf_counter())

                started = time.perf_counter()
                feed.run(TODAY + timedelta(days=number), insert)
                seconds[name][-1] += time.perf_counter() - started
                assert (feed.measured.state.batches.series[0].rows, feed.measured.problems) == (BATCH, ())
    (small_first, *small), (large_first, *large) = seconds.values()
    ratio = statistics.median(a / b for a, b in zip(large, small, strict=True))
    print(
        f"a run: {ratio:.2f} x ({statistics.median(large):.2f} s, {statistics.median(small):.2f} s); target at most 1.5"
    )
    print(f"the first, which also draws the baseline: {large_first:.1f} s, {small_first:.1f} s")
