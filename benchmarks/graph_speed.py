"""What the graph adds to a scan of 1,000 DAGs, and how fast it answers.

Scans with the graph, with only the rules between DAGs, and with neither take turns. Unlike in scan_speed.py, the time
that the warehouse takes is counted, since the graph reads its catalogue. A machine's speed can drift by more than the
graph costs, so its own functions are also timed, against the rest of the same scan.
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
from benchmarks.scan_speed import EMPTY, ROUNDS, measure, scan
from tests.support.servers import Postgres, program
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.cli.database import use_stored_connections


def scans(estate: Estate) -> None:
    from weave_airflow.checks.catalogue import FAMILIES
    from weave_airflow.graph import store
    from weave_airflow.scan import scanner

    def timed() -> float:
        counted = measure(estate, scan)
        estate.execute("VACUUM ANALYZE")
        return counted["seconds"] + counted["warehouse"]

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

    others = {name: family for name, family in FAMILIES.items() if name != "tables"}
    kinds = {
        "neither": lambda: patch.dict(FAMILIES, others, clear=True),
        "rules": lambda: patch.multiple(scanner.GraphMaker, trace=lambda *_: {}, graph_of=lambda *_: None),
        "both": lambda: clocked(scanner.GraphMaker, "trace", "graph_of"),
    }
    taken, shares, own = defaultdict(list), defaultdict(list), []
    for _ in range(ROUNDS):
        for name, kind in kinds.items():
            estate.execute(EMPTY, "VACUUM ANALYZE")
            with kind(), clocked(store, "fingerprints", "save", "forget_others"):
                for which in ("A first", "An unchanged"):
                    own.clear()
                    taken[which, name].append(seconds := timed())
                    shares[which, name].append(sum(own) / (seconds - sum(own)))
    for which, target in (("A first", "25%"), ("An unchanged", "nothing")):
        neither, rules, both = (statistics.median(taken[which, name]) for name in kinds)
        print(f"{which} scan: {neither:.1f} s, {rules:.1f} s with the rules, {both:.1f} s with the graph too")
        print(f"  the graph adds {both / rules - 1:.1%} (target: {target}), and the rules {rules / neither - 1:.1%}")
        rounds = zip(taken[which, "both"], taken[which, "rules"], strict=True)
        print("  round by round:", ", ".join(f"{with_it / without - 1:+.0%}" for with_it, without in rounds))
        print(f"  its own functions take {statistics.median(shares[which, 'both']):.1%} of the rest of that scan")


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
        token = estate.airflow.sign_in("admin").http.headers["Authorization"].removeprefix("Bearer ")
        with sync_playwright() as playwright:
            context = playwright.chromium.launch(executable_path=program("chromium")).new_context()
            context.add_cookies([{"name": "_token", "value": token, "url": estate.airflow.url}])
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
    args = parser.parse_args()
    use_stored_connections()
    with Postgres() as postgres, tempfile.TemporaryDirectory() as folder, quiet_airflow():
        built = Estate.build(postgres, Path(folder), args.dags)
        measure(built, scan)  # pays for the imports
        answers(built)
        in_a_browser(built, args.screenshots)
        scans(built)
