"""Allocating a million rows on PostgreSQL, against one plain statement that joins and multiplies.

The plain statement rounds nothing, drops a row that has no driver, and checks no total. Both replace the rows of a
table that exists. The worker's memory is the peak of a process that runs the task and nothing else.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.operators import AllocationSplitOperator

ROUNDS = 9
DEPARTMENTS, PRODUCTS = 1000, 4
TYPES = ("numeric(12,2)", "double precision")
PLAIN = """
SELECT c.id, c.dept, c.amount * d.share AS amount, d.product
FROM costs c
JOIN (SELECT dept, product, hours / sum(hours) OVER (PARTITION BY dept) AS share FROM drivers) d USING (dept)
"""
# ru_maxrss would start from the parent's peak.
WORKER = """
import sys
from pathlib import Path
from benchmarks.allocation_speed import allocate
allocate(sys.argv[1])
print(next(line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line))
"""


def allocate(source_filter: str | None = None) -> None:
    AllocationSplitOperator(
        task_id="spread",
        conn_id="wh",
        source_table="costs",
        driver_table="drivers",
        result_table="allocated",
        source_columns={"id": "pass_through", "dept": "pass_through", "amount": "value"},
        driver_columns={"dept": "source_relation", "product": "allocation_target", "hours": "split_value"},
        source_filter=source_filter,
    ).execute({})


def worker_megabytes(rows: int) -> float:
    done = subprocess.run([sys.executable, "-c", WORKER, f"id <= {rows}"], capture_output=True, text=True, check=True)
    return int(done.stdout.split()[-1]) / 1024


def compare(server: Postgres, kind: str, rows: int) -> None:
    database = server.new_database()
    os.environ["AIRFLOW_CONN_WH"] = server.connection(database)
    with server.connect(database) as connection:
        connection.execute(f"""
            SELECT setseed(0);
            CREATE TABLE costs AS SELECT id, 'D' || id % {DEPARTMENTS} AS dept, (random() * 10000)::{kind} AS amount
            FROM generate_series(1, {rows}) id;
            CREATE TABLE drivers AS SELECT 'D' || d AS dept, 'P' || p AS product, (1 + random() * 99)::{kind} AS hours
            FROM generate_series(0, {DEPARTMENTS - 1}) d, generate_series(1, {PRODUCTS}) p;
            CREATE TABLE plain AS {PLAIN} WITH NO DATA""")
        connection.execute("VACUUM ANALYZE")
        allocate("false")

        def seconds(work: Callable[[], object]) -> float:
            connection.execute("TRUNCATE plain, allocated")
            connection.execute("CHECKPOINT")
            started = time.perf_counter()
            work()
            return time.perf_counter() - started

        def plainly() -> None:
            connection.execute(f"TRUNCATE plain; INSERT INTO plain {PLAIN}")

        pairs = [(seconds(plainly), seconds(allocate)) for _ in range(ROUNDS)]
        assert connection.execute("SELECT count(*) FROM allocated").fetchone() == (rows * PRODUCTS,)
    plain, ours = map(statistics.median, zip(*pairs, strict=True))
    ratios = sorted(b / a for a, b in pairs)
    print(
        f"{rows:,} rows of {kind} over {PRODUCTS} targets each: {statistics.median(ratios):.2f} x the plain statement "
        f"({ours:.2f} s, {plain:.2f} s; rounds from {ratios[0]:.2f} to {ratios[-1]:.2f} x; the target is 1.5 x)"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=1_000_000)
    size = parser.parse_args().rows
    with Postgres() as postgres, quiet_airflow():
        for each in TYPES:
            compare(postgres, each, size)
        few, many = worker_megabytes(1000), worker_megabytes(size)
    print(f"the worker's peak memory: {many / few:.2f} x that for 1,000 rows ({many:.0f} MB, {few:.0f} MB)")
