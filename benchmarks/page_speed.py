"""The page's first answers with 20,000 findings stored, against 200, in one deployment of 200 DAGs."""

import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

from tests.support.deployment import Deployment
from tests.support.homes import new_home
from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.findings.store import findings
from weave_airflow.model.finding import Answer, Finding, Outcome, stable_id

DAG_IDS = [f"dag_{number}" for number in range(200)]
TASKS = tuple(f"task_{number}" for number in range(20))
TEXT = "x" * 200
VIEWS = ("causes", "findings")
FEW, MANY, ROUNDS, REQUESTS = 200, 20_000, 3, 15


def store(session: Session, number: int) -> None:
    """Half are problems."""
    now, subjects = datetime.now(UTC), frozenset(["", *TASKS])
    answers, outcomes = list(Answer), []
    for index, dag_id in enumerate(DAG_IDS):
        found = tuple(
            Finding(stable_id(dag_id, str(n)), answers[(index + n) % 2], "config.sql", dag_id, TASKS[n % 20], TEXT)
            for n in range(number // len(DAG_IDS))
        )
        said = dict.fromkeys(FAMILIES, ()) | {"configuration": found}
        outcomes += [Outcome(dag_id, name, now, TASKS, subjects, frozenset(), its) for name, its in said.items()]
    findings.publish(session, outcomes)
    session.commit()


def first_page(http: httpx.Client, stored: int, view: str) -> float:
    started = time.perf_counter()
    assert http.get("/weave/page/summary").json()["summary"]["problems"] == stored // 2
    assert http.get(f"/weave/page/{view}").json()["total"] == stored // (2 if view == "causes" else 1)
    return time.perf_counter() - started


def main() -> None:
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home, quiet_airflow():
        url = postgres.url(postgres.new_database())
        airflow = new_home(Path(home), {"database": {"sql_alchemy_conn": url}})
        airflow.run("db", "migrate")
        seconds: dict[tuple[int, str], list[float]] = {(n, view): [] for n in (FEW, MANY) for view in VIEWS}
        try:
            with Session(create_engine(url)) as session:
                deployment = Deployment(session)
                for dag_id in DAG_IDS:
                    deployment.dag(dag_id, TASKS)
                airflow.start("api-server")
                http = airflow.sign_in("admin").http
                for number in (FEW, MANY) * ROUNDS:
                    session.execute(findings.finding.delete())
                    store(session, number)
                    with session.get_bind().connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
                        connection.exec_driver_sql("VACUUM ANALYZE weave_finding")
                    for view in VIEWS:
                        seconds[number, view] += [first_page(http, number, view) for _ in range(REQUESTS)]
        finally:
            airflow.stop()
    for view in VIEWS:
        few, many = (statistics.median(seconds[number, view]) for number in (FEW, MANY))
        print(f"the {view} with {MANY:,} findings: {many / few:.2f} x with {FEW} ({many:.3f} s, {few:.3f} s)")


if __name__ == "__main__":
    main()
