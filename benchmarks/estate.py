"""A large deployment, written straight into a PostgreSQL metadata database, and the warehouse that its SQL names."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from airflow.models.serialized_dag import SerializedDagModel
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, chain
from airflow.serialization.serialized_objects import DagSerialization
from playwright.sync_api import Browser, BrowserContext
from sqlalchemy import Engine, create_engine, update
from sqlalchemy.orm import Session

from tests.support.deployment import Deployment
from tests.support.homes import new_home
from tests.support.servers import Postgres
from weave_airflow.demo.local_airflow import LocalAirflow
from weave_airflow.measure import store as measurements
from weave_airflow.model.binning import Quantiles, binned
from weave_airflow.model.measurement import ColumnCount, Columns, Counts, Measurement, Spread, TableState
from weave_airflow.policy import apply as apply_policy

SQL_TASKS = OTHER_TASKS = 10
RUNS = 20
COLUMNS = {
    **dict.fromkeys(("region", "product", "status"), "text"),
    **dict.fromkeys(("total", "amount", "rate"), "numeric"),
    **dict.fromkeys(("orders", "order_id", "customer_id"), "bigint"),
    "day": "date",
}
# The runs are a day apart, and from before Weave was installed. The last run of one DAG in twenty failed.
HISTORY = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, run_after, start_date, end_date, clear_number, span_status)
SELECT dag_id, 'run_' || n, 'manual', CASE WHEN n = 0 AND right(dag_id, 2) IN ('00', '20', '40', '60', '80')
    THEN 'failed' ELSE 'success' END, ended - interval '5 min', ended - interval '5 min', ended, 0, 'not_started'
FROM dag, generate_series(0, {runs} - 1) n, LATERAL (SELECT now() - interval '1 hour' - n * interval '1 day') t(ended)
WHERE bundle_name = 'tests';
SELECT setseed(0);
INSERT INTO task_instance
    (id, dag_id, run_id, task_id, map_index, state, duration, start_date, end_date, updated_at, pool, pool_slots,
     try_number, max_tries, hostname, unixname, queue, priority_weight, custom_operator_name, executor_config,
     span_status)
SELECT gen_random_uuid(), dag_id, run_id, task_id, -1, CASE task_id WHEN 'step_9' THEN state ELSE 'success' END,
    10 + random(), start_date, end_date, end_date, 'default_pool', 1, 1, 0, '', '', 'default', 1, '', '\\x80047d942e',
    'not_started'
FROM dag_run, unnest(ARRAY{tasks}) task_id WHERE run_id LIKE 'run\\_%'
"""


def statements(dag: int, task: int) -> list[str]:
    """Every task's are its own, and one task in four has a template."""
    day = "{{ ds }}" if (dag + task) % 4 == 0 else "2026-01-01"
    return [
        f"TRUNCATE mart.t_{dag}_{task + 1}",
        f"INSERT INTO mart.t_{dag}_{task + 1} (region, product, total, orders) "
        f"WITH recent AS (SELECT * FROM mart.t_{dag}_{task} WHERE day >= '{day}' AND status <> 'void') "
        "SELECT c.region, r.product, sum(r.amount * coalesce(r.rate, 1)), count(DISTINCT r.order_id) "
        "FROM recent r LEFT JOIN ref.customers c ON c.id = r.customer_id GROUP BY 1, 2 HAVING count(*) > 1",
    ]


def dag_id_of(number: int) -> str:
    return f"dag_{number:04}"


def new_dag(number: int, status: str = "void") -> DAG:
    with DAG(dag_id_of(number)) as dag:
        chain(
            *(
                SQLExecuteQueryOperator(
                    task_id=f"sql_{n}", conn_id="wh", sql="; ".join(statements(number, n)).replace("void", status)
                )
                for n in range(SQL_TASKS)
            ),
            *(BashOperator(task_id=f"step_{n}", bash_command=f"echo {n}") for n in range(OTHER_TASKS)),
        )
    return dag


@dataclass(frozen=True)
class Estate:
    dags: int
    airflow: LocalAirflow
    engine: Engine

    @classmethod
    def build(cls, server: Postgres, home: Path, dags: int) -> "Estate":
        url, warehouse = server.url(server.new_database()), server.new_database()
        airflow = new_home(home, {"database": {"sql_alchemy_conn": url}, "weave": {"scan_schedule": "none"}})
        airflow.env["AIRFLOW_CONN_WH"] = server.connection(warehouse)
        airflow.run("db", "migrate")
        estate = cls(dags, airflow, create_engine(url))
        columns = ", ".join(map(" ".join, COLUMNS.items()))
        with server.connect(warehouse) as tables, Session(estate.engine) as session:
            tables.execute("CREATE SCHEMA mart; CREATE SCHEMA ref; CREATE TABLE ref.customers (id bigint, region text)")
            deployment = Deployment(session)
            for number in range(dags):
                tables.execute(";".join(f"CREATE TABLE mart.t_{number}_{n} ({columns})" for n in range(SQL_TASKS + 1)))
                apply_policy(dag := new_dag(number))
                deployment.add(dag)
        estate.execute(HISTORY.format(runs=RUNS, tasks=dag.task_ids), "VACUUM ANALYZE")
        return estate

    def edit(self, numbers: Iterable[int], status: str) -> None:
        """Saves a version of each whose INSERTs all differ from the last one's."""
        stored = SerializedDagModel
        with Session(self.engine) as session:
            for number in numbers:
                apply_policy(dag := new_dag(number, status))
                new = {
                    "data": DagSerialization.to_dict(dag),
                    "dag_hash": uuid4().hex,
                    "last_updated": datetime.now(UTC),
                }
                session.execute(update(stored.__table__).where(stored.dag_id == dag.dag_id).values(new))
            session.commit()

    def signed_in(self, browser: Browser) -> BrowserContext:
        token = self.airflow.sign_in("admin").http.headers["Authorization"].removeprefix("Bearer ")
        context = browser.new_context()
        context.add_cookies([{"name": "_token", "value": token, "url": self.airflow.url}])
        return context

    def execute(self, *commands: str) -> None:
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            for command in commands:
                connection.connection.execute(command)

    def add_measurements(self) -> None:
        """One for every SQL task in every run. As in a real store, the last four have sketches."""
        now, sketch = datetime.now(UTC), binned(Quantiles(1000, tuple(n / 7 for n in range(321))))
        counts = Counts(
            1000, Columns.of([ColumnCount(name, kind, 0, kind == "numeric") for name, kind in COLUMNS.items()])
        )
        spread = Spread(1000, {column.name: sketch for column in counts.columns if column.decimal})
        measured = Measurement((TableState("0" * 16, "mart.t", now, now, counts, spread, spread),))
        row = measurements._row(measurements.Taken("", "", "", "", -1, now, measured))
        self.execute(
            f"""INSERT INTO weave_measurement
            (dag_id, run_id, task_id, map_index, task_instance_id, taken_at, counts, sketches)
            SELECT dag_id, run_id, task_id, -1, id, end_date, '{row["counts"]}',
                CASE WHEN run_id ~ '^run_[0-3]$' THEN '{row["sketches"]}' END
            FROM task_instance WHERE task_id LIKE 'sql%'""",
            "VACUUM ANALYZE",
        )
