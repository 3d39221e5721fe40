"""A full keyed load of a million rows with 5% changed, on PostgreSQL.

From a query, it is compared with one FULL JOIN into a change table that is then applied, with no gate. From a
DataFrame, it is compared with dlt's merge of the same rows as an Arrow table, sent as CSV. That merge deletes nothing.
Each round starts from the same target.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from benchmarks.environments import python_with
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.operators import KeyedLoadOperator

ROUNDS = 5
# Of each hundred rows, one is deleted and three are updated, and one more is new.
TABLES = """
CREATE TABLE before AS
SELECT id, 'Customer ' || id AS name, 'R' || id % 50 AS region, (id % 9973 / 7.0)::float8 AS balance
FROM generate_series(1::bigint, {rows}) id;
CREATE TABLE feed AS
SELECT id, name, region, balance + (id % 100 IN (1, 2, 3))::int AS balance FROM before WHERE id % 100 <> 0
UNION ALL SELECT id + {rows}, name, region, balance FROM before WHERE id % 100 = 4;
CREATE TABLE target (LIKE before, PRIMARY KEY (id))
"""
UNGATED = """
CREATE TEMP TABLE changes ON COMMIT DROP AS
SELECT t.id AS old_id, f.* FROM target t FULL JOIN feed f ON f.id = t.id
WHERE (t.id, t.name, t.region, t.balance) IS DISTINCT FROM (f.id, f.name, f.region, f.balance);
ANALYZE changes;
DELETE FROM target t USING changes c WHERE c.id IS NULL AND t.id = c.old_id;
UPDATE target t SET name = c.name, region = c.region, balance = c.balance FROM changes c WHERE t.id = c.id;
INSERT INTO target SELECT id, name, region, balance FROM changes WHERE old_id IS NULL
"""
DLT = """
import sys, time, uuid
import dlt, pyarrow.parquet

url, folder, *files = sys.argv[1:]
name = "d" + uuid.uuid4().hex
pipeline = dlt.pipeline(name, pipelines_dir=folder, destination=dlt.destinations.postgres(url), dataset_name=name)
for table in map(pyarrow.parquet.read_table, files):
    started = time.perf_counter()
    pipeline.run(table, table_name="target", write_disposition="merge", primary_key="id", loader_file_format="csv")
print(time.perf_counter() - started)
"""


def load(source: Any) -> None:
    ti = SimpleNamespace(dag_id="d", task_id="load", run_id="r", map_index=-1, xcom_push=lambda *_, **__: None)
    operator = KeyedLoadOperator(task_id="load", conn_id="wh", target_table="target", source=source, primary_key=["id"])
    operator.execute({"ti": ti, "dag_run": SimpleNamespace(conf={}), "dag": SimpleNamespace(task_dict={})})


def medians(pairs: list[tuple[float, float]]) -> tuple[float, float, float]:
    first, second = map(statistics.median, zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), first, second


def compare(server: Postgres, folder: Path, rows: int) -> None:
    url = os.environ["AIRFLOW_CONN_WH"] = f"postgresql://postgres:unused@127.0.0.1:{server.port}/postgres"
    with server.connect() as connection:
        connection.execute(TABLES.format(rows=rows))

        def seconds(work: Callable[[], object]) -> float:
            for statement in ("TRUNCATE target; INSERT INTO target TABLE before", "VACUUM ANALYZE", "CHECKPOINT"):
                connection.execute(statement)
            started = time.perf_counter()
            work()
            taken = time.perf_counter() - started
            assert not connection.execute(
                "(TABLE target EXCEPT TABLE feed) UNION (TABLE feed EXCEPT TABLE target)"
            ).rowcount
            return taken

        ratio, ours, plain = medians(
            [
                (seconds(lambda: load("SELECT * FROM feed")), seconds(lambda: connection.execute(UNGATED)))
                for _ in range(ROUNDS)
            ]
        )
        print(f"from a query: {ratio:.2f} x the ungated SQL ({ours:.2f} s, {plain:.2f} s); target at most 2")

        files = [folder / f"{name}.parquet" for name in ("before", "feed")]
        for file in files:
            found = connection.execute(f"TABLE {file.stem}")
            frame = pd.DataFrame(found.fetchall(), columns=[column.name for column in found.description])
            frame.to_parquet(file)
        command = [python_with("dlt", folder), "-c", DLT, url, folder, *files]
        silent = os.environ | {
            "RUNTIME__DLTHUB_TELEMETRY": "false",
            "RUNTIME__LOG_LEVEL": "ERROR",
            "DLT_DATA_DIR": str(folder),
        }
        ratio, theirs, ours = medians(
            [
                (float(subprocess.check_output(command, env=silent, cwd=folder)), seconds(lambda: load(lambda: frame)))
                for _ in range(3)
            ]
        )
        print(f"from a DataFrame: {ratio:.2f} x as fast as dlt ({ours:.2f} s, {theirs:.2f} s); target at least 2")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres, quiet_airflow():
        compare(postgres, Path(name), parser.parse_args().rows)
