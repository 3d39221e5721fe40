"""Measuring a table before and after a task, against a plain scan and against Evidently's PSI.

The plain scan is one query on each version: count(*), the count of every column and the sum of every decimal one.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from benchmarks.environments import python_with
from tests.support.exact import exact_psi
from tests.support.profiling import profiler_of
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.engines.profiling import Budget
from weave_airflow.model.shift import shift
from weave_airflow.model.tables import Table

ROUNDS = 5
VERSIONS = ("old", "new")
DECIMALS = [f"x{n}" for n in range(8)]
TYPES = {"id": "bigint", "store": "integer", "units": "integer", "region": "text"}
TYPES |= {name: "numeric(12,2)" if name in DECIMALS[6:] else "double precision" for name in DECIMALS}
SCAN = ", ".join(["count(*)", *(f"count({name})" for name in TYPES), *(f"sum({name})" for name in DECIMALS)])
SCHEMAS = {"postgres": "public", "duckdb": "main"}

# Its clock starts once its imports are done and both versions are in memory.
EVIDENTLY = """
import sys, time
import pandas as pd
from evidently import Report
from evidently.metrics import ValueDrift

old, new = (pd.read_parquet(path, columns=sys.argv[3:]) for path in sys.argv[1:3])
started = time.perf_counter()
Report([ValueDrift(column=name, method="psi") for name in sys.argv[3:]]).run(new, old)
print(time.perf_counter() - started)
"""

# A worker that has run its task has the hook loaded. The kernel's record of the peak is reset at that point.
WORKER = """
import re
from pathlib import Path
from airflow.providers.postgres.hooks.postgres import PostgresHook

def kilobytes(name):
    return int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

PostgresHook("postgres").run("SELECT 1")
Path("/proc/self/clear_refs").write_text("5")
start = kilobytes("VmRSS")
from weave_airflow.engines.connections import open_profiler
from weave_airflow.engines.profiling import Budget
from weave_airflow.model.definition import Use
from weave_airflow.model.tables import KnownBy, Table, Write

old, new = (Table("", "", "public", name) for name in ("old", "new"))
profiler = open_profiler(Write(new, Use.REPLACES, KnownBy.DEFINITION, "postgres"), [])
assert profiler.before(old, Budget(600)).spread.sketches
assert profiler.after(new, None, Budget(600)).after.sketches
print((kilobytes("VmHWM") - start) / 1024)
"""


def version(rows: int, *, shifted: bool) -> pd.DataFrame:
    """The exact scores run from 0 to about 0.5, on both sides of the rule's 0.25."""
    random = np.random.default_rng(int(shifted))
    frame = pd.DataFrame({"id": np.arange(rows), "store": random.integers(500, size=rows)})
    frame["units"] = random.integers(20, size=rows)
    frame["region"] = pd.Categorical.from_codes(random.integers(4, size=rows), ["north", "south", "east", "west"])
    for place, name in enumerate(DECIMALS):
        values = random.normal(shifted * place / 10, size=rows)
        values = np.exp(values) * 50 if place % 2 else values * 15 + 100
        values = values.round(2) if "numeric" in TYPES[name] else values
        frame[name] = np.where(random.random(rows) < 0.02, np.nan, values)
    return frame


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Every decimal column rises with the row, which is the worst case for a sample of blocks."""
    return frame.assign(**{name: np.sort(frame[name].to_numpy()) for name in DECIMALS})


def load(server: Postgres, folder: Path, frames: dict[str, pd.DataFrame]) -> None:
    columns = ", ".join(f"{name} {kind}" for name, kind in TYPES.items())
    with server.connect() as postgres, duckdb.connect(folder / "warehouse.duckdb") as duck:
        for name, frame in frames.items():
            duck.register("frame", frame)
            duck.execute(f"CREATE OR REPLACE TABLE {name} ({columns}); INSERT INTO {name} FROM frame")
            duck.execute(f"COPY {name} TO '{folder / 'rows.csv'}' (HEADER false)")
            postgres.execute(f"DROP TABLE IF EXISTS {name}; CREATE UNLOGGED TABLE {name} ({columns})")
            postgres.execute(f"COPY {name} FROM '{folder / 'rows.csv'}' (FORMAT csv)")
            postgres.execute(f"VACUUM ANALYZE {name}")


def scores(engine: str) -> dict[str, float]:
    profiler = profiler_of(engine)
    before = profiler.before(Table("", "", SCHEMAS[engine], "old"), Budget(600)).spread
    after = profiler.after(Table("", "", SCHEMAS[engine], "new"), None, Budget(600)).after
    return {name: shift(before.sketches[name], after.sketches[name]).score for name in DECIMALS}


def scan(connect: Callable[[], Any]) -> None:
    for name in VERSIONS:
        with connect() as connection:
            connection.execute(f"SELECT {SCAN} FROM {name}").fetchall()


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def last_number(*command: object) -> float:
    quiet = os.environ | {"DO_NOT_TRACK": "1"}
    return float(subprocess.check_output([*map(str, command)], text=True, env=quiet).split()[-1])


def against_a_scan(engine: str, connect: Callable[[], Any]) -> None:
    scan(connect), scores(engine)  # so that neither pays for imports or a cold cache
    pairs = [(seconds(scan, connect), seconds(scores, engine)) for _ in range(ROUNDS)]
    ratio = statistics.median(measuring / scanning for scanning, measuring in pairs)
    scanning, measuring = map(statistics.median, zip(*pairs, strict=True))
    print(f"{engine}: {ratio:.2f} x a plain scan ({measuring:.2f} s, {scanning:.2f} s); target at most 2")


def against_evidently(folder: Path, frames: dict[str, pd.DataFrame], rounds: int) -> None:
    python, files = python_with("evidently", folder), [folder / f"{name}.parquet" for name in VERSIONS]
    for frame, file in zip(frames.values(), files, strict=True):
        frame.to_parquet(file)
    times: dict[str, list[float]] = {name: [] for name in ("evidently", *SCHEMAS)}
    for _ in range(rounds):
        times["evidently"].append(last_number(python, "-c", EVIDENTLY, *files, *DECIMALS))
        for engine in SCHEMAS:
            # Evidently's one run is long enough to even out the machine's noise.
            times[engine].append(statistics.median(seconds(scores, engine) for _ in range(ROUNDS)))
    for engine in SCHEMAS:
        ratio = statistics.median(theirs / ours for theirs, ours in zip(times["evidently"], times[engine], strict=True))
        ours, theirs = statistics.median(times[engine]), statistics.median(times["evidently"])
        print(f"{engine}: {ratio:.1f} x as fast as Evidently ({ours:.2f} s, {theirs:.1f} s); target at least 20")


def against_exact_scores(order: str, exact: dict[str, float]) -> None:
    for engine in SCHEMAS:
        found = scores(engine)
        error = max(abs(found[name] - exact[name]) for name in DECIMALS)
        again = "the same" if scores(engine) == found else "DIFFERENT"
        print(f"{engine}, {order} rows: score off by at most {error:.4f}, {again} when repeated; target 0.02")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--evidently-rounds", type=int, default=3, help="0 leaves Evidently out")
    options = parser.parse_args()
    frames = {name: version(options.rows, shifted=name == "new") for name in VERSIONS}
    exact = {name: exact_psi(frames["old"][name], frames["new"][name]) for name in DECIMALS}
    print(f"{options.rows:,} rows by {len(TYPES)} columns; exact scores up to {max(exact.values()):.2f}")
    with tempfile.TemporaryDirectory() as name, Postgres() as server, quiet_airflow():
        folder = Path(name)
        folder.chmod(0o755)  # the server may run as another user
        file = str(folder / "warehouse.duckdb")
        address = {"host": "127.0.0.1", "port": server.port, "login": "postgres", "schema": "postgres"}
        os.environ["AIRFLOW_CONN_POSTGRES"] = json.dumps({"conn_type": "postgres", **address})
        os.environ["AIRFLOW_CONN_DUCKDB"] = json.dumps({"conn_type": "duckdb", "host": file})
        load(server, folder, frames)
        against_a_scan("postgres", server.connect)
        against_a_scan("duckdb", lambda: duckdb.connect(file))
        if sys.platform == "linux":
            added = last_number(sys.executable, "-c", WORKER)
            print(f"postgres: {added:.0f} MB added to the worker's peak; target under 100")
        against_exact_scores("shuffled", exact)
        if options.evidently_rounds:
            against_evidently(folder, frames, options.evidently_rounds)
        load(server, folder, {name: in_order(frame) for name, frame in frames.items()})
        against_exact_scores("sorted", exact)


if __name__ == "__main__":
    main()
