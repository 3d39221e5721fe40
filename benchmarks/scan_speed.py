"""A whole scan in one process, and one run's end, with 1,000 DAGs and with 100.

The floor fetches the definitions, runs, task instances and any measurements with plain SQL, and parses each distinct
statement once. The time that the warehouse takes to answer is left out of a scan's, and shown apart.
"""

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlglot
from sqlalchemy import event
from sqlalchemy.orm import Session

from benchmarks.estate import SQL_TASKS, Estate, dag_id_of, statements
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.cli.database import use_stored_connections
from weave_airflow.sql.script import read_script

ROUNDS, RUN_ENDS = 3, 20
FLOOR = (
    "SELECT dag_id, data FROM serialized_dag",
    "SELECT dag_id, run_id, run_type, state, run_after, start_date, end_date FROM dag_run",
    "SELECT dag_id, run_id, task_id, state, duration FROM task_instance",
    "SELECT * FROM weave_measurement",
)
EMPTY = """TRUNCATE weave_outcome, weave_finding, weave_schedule, weave_run_end, weave_parse,
    weave_graph, weave_table, weave_table_use, weave_table_flow"""


def floor(estate: Estate) -> None:
    with estate.engine.connect() as connection:
        for query in FLOOR:
            connection.connection.execute(query).fetchall()
    for dag in range(estate.dags):
        for task in range(SQL_TASKS):
            for text in statements(dag, task):
                sqlglot.parse_one(text, read="postgres")


def scan(estate: Estate) -> None:
    from weave_airflow.scan import deployment
    from weave_airflow.scan.protocol import Publication

    with Session(estate.engine) as session:
        now = datetime.now(UTC)
        outcomes = deployment.judge_deployment(session, now, lambda done, total: None)
        deployment.publish(session, Publication(now, tuple(outcomes)))
        session.commit()
    judged = [each for each in outcomes if each.family == "configuration" and len(each.covered) > SQL_TASKS]
    assert len(judged) == estate.dags
    assert not any(found.rule == "config.sql" for each in judged for found in each.findings)


def run_end(estate: Estate, number: int) -> None:
    from weave_airflow.scan.run_end import evaluate_run

    with Session(estate.engine) as session:
        evaluate_run(session, dag_id_of(number), "run_0")


@contextmanager
def counting(estate: Estate) -> Iterator[Counter[str]]:
    from weave_airflow.engines.link import Link

    counted, ask = Counter[str](), Link._ask

    def timed_ask(link: Link, question: Callable[..., object]) -> object:
        started = time.perf_counter()
        try:
            return ask(link, question)
        finally:
            counted["warehouse"] += time.perf_counter() - started

    def query(*_: object) -> None:
        counted["queries"] += 1

    Link._ask = timed_ask
    event.listen(estate.engine, "before_cursor_execute", query)
    yield counted
    event.remove(estate.engine, "before_cursor_execute", query)
    Link._ask = ask


def measure(estate: Estate, work: Callable[..., None], *arguments: int) -> Counter[str]:
    from weave_airflow.lineage import templates

    os.environ["AIRFLOW_CONN_WH"] = estate.airflow.env["AIRFLOW_CONN_WH"]
    # Each scan is a new process.
    templates._compiled.cache_clear()
    read_script.cache_clear()
    gc.collect()
    with counting(estate) as counted:
        started = time.perf_counter()
        work(estate, *arguments)
        counted["seconds"] = time.perf_counter() - started - counted["warehouse"]
    return counted


def compare(large: Estate, small: Estate, rounds: int) -> None:
    taken: dict[tuple[str, int], list[Counter[str]]] = defaultdict(list)
    for _ in range(rounds):
        for estate in (small, large):
            taken["floor", estate.dags].append(measure(estate, floor))
            estate.execute(EMPTY, "VACUUM ANALYZE")
            for name in ("first", "unchanged"):
                taken[name, estate.dags].append(measure(estate, scan))
                estate.execute("VACUUM ANALYZE")
    for number in range(RUN_ENDS):
        for estate in (small, large):
            taken["end", estate.dags].append(measure(estate, run_end, number))

    def median(name: str, estate: Estate = large, of: str = "seconds") -> float:
        return statistics.median(each[of] for each in taken[name, estate.dags])

    for title, ours, theirs, target in (
        ("a first scan, against the floor", median("first"), median("floor"), 2),
        ("an unchanged scan, against a first", median("unchanged"), median("first"), 0.2),
        ("a first scan, against a tenth of the DAGs", median("first"), median("first", small), 12),
        ("one run's end, against a tenth of the DAGs", median("end"), median("end", small), 1.5),
    ):
        print(f"  {title}: {ours / theirs:.2f} x ({ours:.3f} s, {theirs:.3f} s); target at most {target}")
    print(f"  the warehouse's part of an unchanged scan: {median('unchanged', of='warehouse'):.1f} s")
    print(f"  queries of the metadata database in a first scan: {median('first', of='queries')}")


def main(dags: int) -> None:
    use_stored_connections()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as name, quiet_airflow():
        estates = [Estate.build(postgres, Path(name) / str(size), size) for size in (dags, dags // 10)]
        scan_once = measure(estates[1], scan)  # pays for the imports
        assert scan_once["warehouse"]
        print(f"{dags:,} DAGs:")
        compare(*estates, ROUNDS)
        for estate in estates:
            estate.add_measurements()
        print("The same, with a measurement for every SQL task in every run:")
        compare(*estates, 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=int, default=1000)
    main(parser.parse_args().dags)
