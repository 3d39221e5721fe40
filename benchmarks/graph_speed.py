"""What the graph adds to a scan of 1,000 DAGs, and how fast it answers.

A machine's speed can drift by more than the graph costs, so its own functions are timed, against the rest of the same
scan. That is on one core, where they can be clocked.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import Page, sync_playwright
from sqlalchemy.orm import Session

from benchmarks.estate import Estate
from benchmarks.scan_speed import EMPTY, scan, timed
from tests.support.servers import Postgres, program
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.cli.database import use_stored_connections


def scans(estate: Estate, rounds: int) -> None:
    from weave_airflow.graph import store
    from weave_airflow.scan import scanner
    from weave_airflow.scan.keeping import cores

    def clocked(owner: object, *names: str) -> AbstractContextManager[object]:
        def clock(work: Callable[..., object]) -> Callable[..., object]:
            def run(*arguments: object) -> object:
                started = time.perf_counter()
                try:
                    return work(*arguments)
                finally:
                    own.append(time.perf_counter() - started)

            return run

        return patch.multiple(owner, **{name: clock(getattr(owner, name)) for name in names})

    shares, own = defaultdict(list), list[float]()
    with (
        patch.object(cores, "MOST_PROCESSES", 1),
        clocked(scanner.GraphMaker, "trace", "graph_of"),
        clocked(store, "fingerprints", "save", "former_writers", "forget_others", "tidy"),
    ):
        for _ in range(rounds):
            estate.execute(EMPTY)
            for which, judges in (("a first", estate.dags), ("an unchanged", 0)):
                estate.execute("VACUUM ANALYZE")
                own.clear()
                seconds = timed(estate, scan, judges=judges)
                shares[which].append((sum(own) / (seconds - sum(own)), sum(own)))
    for which, target in (("a first", "25%"), ("an unchanged", "nothing")):
        share, seconds = statistics.median_low(shares[which])
        print(f"The graph's own functions in {which} scan: {share:.1%} of the rest, {seconds:.3f} s (target: {target})")


def answers(estate: Estate) -> None:
    from weave_airflow.findings.reports import Reader
    from weave_airflow.graph.impact import impacts
    from weave_airflow.graph.neighbourhood import neighbourhood
    from weave_airflow.graph.reading import VisibleGraph
    from weave_airflow.graph.tables import one_table, table_page

    def show(title: str, ask: Callable[[VisibleGraph], object]) -> None:
        taken = []
        for _ in range(5):
            with Session(estate.engine) as session:
                started = time.perf_counter()
                ask(VisibleGraph(session, Reader(None).dag_ids(session)))
                taken.append(time.perf_counter() - started)
        print(f"{title}: {statistics.median(taken):.2f} s")

    with Session(estate.engine) as session:
        graph = VisibleGraph(session, Reader(None).dag_ids(session))
        shared, total = table_page(graph, "ref.customers", 0, 1).tables[0]["id"], len(graph.labels())
    for name in ("mart.t_7_0.amount", "mart.t_7_0", "ref.customers", "ref.customers.region"):
        show(f"The impact of {name} (target: under 1 s)", lambda graph, name=name: impacts(graph, [name]))
    show(f"A page of {total:,} tables", lambda graph: table_page(graph, "", 0, 25))
    show("The page of the table that every task reads", lambda graph: one_table(graph, shared))
    show("Its graph", lambda graph: neighbourhood(graph, (shared, "")))


def in_a_browser(estate: Estate, screenshots: Path | None) -> None:
    estate.airflow.start("api-server")
    try:
        with sync_playwright() as playwright:
            context = estate.signed_in(playwright.chromium.launch(executable_path=program("chromium")))
            taken = defaultdict(list)
            for _ in range(5):
                with context.new_page() as page:
                    page.goto(f"{estate.airflow.url}/plugin/weave")
                    page.get_by_role("tab", name="Tables").wait_for()
                    started = time.perf_counter()
                    for step, title in enumerate(browse(page)):
                        taken[title].append(time.perf_counter() - started)
                        if screenshots:
                            page.screenshot(path=screenshots / f"{step}.png", full_page=True)
                        started = time.perf_counter()
    finally:
        estate.airflow.stop()
    for title, seconds in taken.items():
        print(f"In Chromium, {title}: {statistics.median(seconds):.1f} s")


def browse(page: Page) -> Iterator[str]:
    rows, graph = page.get_by_role("table", name="Tables").locator("tbody tr"), page.get_by_role("region", name="Graph")
    page.get_by_role("tab", name="Tables").click()
    rows.nth(10).wait_for()
    yield "the list of tables"
    page.get_by_role("searchbox", name="Search tables").fill("customers")
    rows.nth(1).wait_for(state="detached")
    yield "a search"
    page.get_by_role("link", name="ref.customers", exact=True).click()
    graph.get_by_role("button", name="mart.t_").first.wait_for()
    yield "the table that every task reads, with its graph"
    graph.get_by_label("Follow").select_option("region")
    graph.get_by_role("button", name="ref.customers.region").wait_for()
    yield "following a column of it"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dags", type=int, default=1000)
    parser.add_argument("--screenshots", type=Path, metavar="DIR")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    use_stored_connections()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder, quiet_airflow():
        built = Estate.build(postgres, Path(folder), args.dags)
        timed(built, scan, judges=args.dags)  # pays for the imports
        answers(built)
        in_a_browser(built, args.screenshots)
        scans(built, args.rounds)
