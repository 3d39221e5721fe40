"""Whole scans as `weave scan` makes them, and one run's end, with 1,000 DAGs and with ten times as many.

The floor fetches the definitions, runs, task instances and measurements with plain SQL, and parses each statement once,
on one core. A scan's time includes the warehouse's, and storing what it found.
"""

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import sqlglot
from playwright.sync_api import sync_playwright
from sqlalchemy.orm import Session

from benchmarks.estate import SQL_TASKS, Estate, dag_id_of, statements
from tests.support.servers import Postgres, program
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.cli.database import use_stored_connections
from weave_airflow.sql.script import read_script

RUN_ENDS, VIEWS = 20, 15
ANSWERS = {
    "the first view": ("summary", "causes"),
    "Coverage": ("coverage?limit=50",),
    "DAGs": ("dags",),
    "All Findings": ("findings",),
}
FLOOR = (
    "SELECT dag_id, data FROM serialized_dag",
    "SELECT dag_id, run_id, run_type, state, run_after, start_date, end_date FROM dag_run",
    "SELECT dag_id, run_id, task_id, state, duration FROM task_instance",
    "SELECT * FROM weave_measurement",
)
EMPTY = """TRUNCATE weave_outcome, weave_finding, weave_schedule, weave_run_end, weave_parse, weave_known, weave_tally,
    weave_graph, weave_table, weave_table_use, weave_table_flow"""


def floor(estate: Estate) -> None:
    with estate.engine.connect() as connection:
        for query in FLOOR:
            connection.connection.execute(query).fetchall()
    for dag in range(estate.dags):
        for task in range(SQL_TASKS):
            for text in statements(dag, task):
                sqlglot.parse_one(text, read="postgres")


def scan(estate: Estate) -> int:
    """Says how many DAGs' SQL it judged."""
    from weave_airflow.scan import deployment

    with Session(estate.engine) as session:
        publication = deployment.scan(session, datetime.now(UTC), lambda done, total: None)
    judged = [each for each in publication.outcomes if each.family == "configuration" and len(each.covered) > SQL_TASKS]
    assert not any(found.rule == "config.sql" for each in judged for found in each.findings)
    return len(judged)


def first_views(*estates: Estate) -> list[dict[str, list[float]]]:
    """For each, the time until Chromium shows the first cause, and those of requests alone. They take turns."""
    taken = [defaultdict[str, list[float]](list) for _ in estates]
    with ExitStack() as stack:
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=program("chromium"))
        for each in estates:
            stack.callback(each.airflow.stop)
            each.airflow.start("api-server")
        visits = [(each, each.airflow.sign_in("admin").http, each.signed_in(browser)) for each in estates]
        for _ in range(VIEWS):
            for (estate, http, context), its in zip(visits, taken, strict=True):
                for name, routes in ANSWERS.items():
                    started = time.perf_counter()
                    for route in routes:
                        http.get(f"/weave/page/{route}").raise_for_status()
                    its[name].append(time.perf_counter() - started)
                with context.new_page() as page:
                    started = time.perf_counter()
                    page.goto(f"{estate.airflow.url}/plugin/weave")
                    page.wait_for_function("document.querySelector('[data-finding]') !== null")
                    its["page"].append(time.perf_counter() - started)
    return list(taken)


def run_end(estate: Estate, number: int) -> None:
    from weave_airflow.scan.run_end import evaluate_run

    with Session(estate.engine) as session:
        evaluate_run(session, dag_id_of(number), "run_0")


def timed(estate: Estate, work: Callable[..., int | None], *arguments: int, judges: int | None = None) -> float:
    from weave_airflow.lineage import templates

    os.environ["AIRFLOW_CONN_WH"] = estate.airflow.env["AIRFLOW_CONN_WH"]
    # Each scan is a new process.
    templates._compiled.cache_clear()
    read_script.cache_clear()
    gc.collect()
    started = time.perf_counter()
    judged = work(estate, *arguments)
    seconds = time.perf_counter() - started
    assert judged == judges, (judged, judges)
    return seconds


def one_round(estate: Estate, number: int, taken: dict[str, list[float]]) -> None:
    estate.execute(EMPTY, "VACUUM ANALYZE")
    taken["first"].append(timed(estate, scan, judges=estate.dags))
    estate.execute("VACUUM ANALYZE")
    taken["unchanged"].append(timed(estate, scan, judges=0))
    estate.edit(range(7, estate.dags, 100), f"edit {number}")
    taken["changed"].append(timed(estate, scan, judges=len(range(7, estate.dags, 100))))


def compare(estate: Estate, larger: Estate, rounds: int) -> None:
    usual, large = defaultdict[str, list[float]](list), defaultdict[str, list[float]](list)
    dags, times = estate.dags, larger.dags // estate.dags
    timed(estate, run_end, RUN_ENDS)  # pays for the imports
    for number in range(rounds):
        usual["floor"].append(timed(estate, floor))
        one_round(estate, number, usual)
        if number == rounds // 2:
            one_round(larger, number, large)
    for taken, views in zip((usual, large), first_views(estate, larger), strict=True):
        taken |= views
    for number in range(RUN_ENDS):
        for each, taken in ((estate, usual), (larger, large)):
            taken["end"].append(timed(each, run_end, number))
    print(f"{dags:,} DAGs:")
    for title, ours, theirs, target in (
        ("a first scan, against the floor", usual["first"], usual["floor"], 2),
        ("an unchanged scan, against a first", usual["unchanged"], usual["first"], 0.1),
        ("one with 1% of the DAGs edited, against a first", usual["changed"], usual["first"], 0.15),
        *(
            (f"{dags * times:,} DAGs, {name}", large[name], usual[name], 1.1 * times)
            for name in ("first", "unchanged", "changed")
        ),
        (f"{dags * times:,} DAGs, the page's first view", large["page"], usual["page"], 1),
        *((f"{dags * times:,} DAGs, the server's answers for {name}", large[name], usual[name], 1) for name in ANSWERS),
        (f"{dags * times:,} DAGs, one run's end", large["end"], usual["end"], 1.5),
    ):
        one, other = statistics.median(ours), statistics.median(theirs)
        print(f"  {title}: {one / other:.2f} x ({one:.3f} s, {other:.3f} s); target at most {target:.3g}")


def main(dags: int, rounds: int, times: int) -> None:
    use_stored_connections()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as name, quiet_airflow():
        estates = [Estate.build(postgres, Path(name) / str(n), size) for n, size in enumerate((dags, dags * times))]
        for each in estates:
            each.add_measurements()
        compare(*estates, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--times", type=int, default=10, help="how many times as many DAGs the large deployment has")
    main(**vars(parser.parse_args()))
