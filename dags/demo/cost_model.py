"""A small cost model. The demo puts files in the inbox, day by day, and some of them are faulty."""

import csv
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task

INBOX = Path(os.environ["AIRFLOW_HOME"]) / "inbox"


def load_file(name: str, table: str, columns: dict[str, type]) -> None:
    with (INBOX / name).open(newline="") as file:
        rows = [tuple(kind(row[column]) or None for column, kind in columns.items()) for row in csv.DictReader(file)]
    types = ", ".join(f"{column} {'TEXT' if kind is str else 'REAL'}" for column, kind in columns.items())
    hook = SqliteHook("warehouse")
    hook.run([f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} ({types})"])
    hook.insert_rows(table, rows, executemany=True, commit_every=0)


with DAG("cost_model", description="Spreads each department's costs over the products it worked on.", tags=["demo"]):

    @task
    def load_ledger() -> None:
        time.sleep(float((INBOX / "ledger.closes_in").read_text()))
        load_file("ledger.csv", "ledger", {"department": str, "cost_centre": str, "amount": float})

    @task
    def load_hours() -> None:
        load_file("hours.csv", "hours", {"department": str, "product": str, "hours": float})

    product_costs = SQLExecuteQueryOperator(
        task_id="product_costs",
        conn_id="warehouse",
        sql=[
            "DROP TABLE IF EXISTS product_costs",
            """
            CREATE TABLE product_costs AS
            SELECT h.product, sum(l.amount * h.hours / t.hours) AS cost
            FROM ledger l
            JOIN hours h USING (department)
            JOIN (SELECT department, sum(hours) AS hours FROM hours GROUP BY department) t USING (department)
            GROUP BY h.product
            """,
        ],
    )
    [load_ledger(), load_hours()] >> product_costs

with DAG("margin_report", description="Has not run yet, and would not work if it did.", tags=["demo"]):

    def rebuild(table: str, query: str) -> SQLExecuteQueryOperator:
        statements = [f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} AS {query}"]
        return SQLExecuteQueryOperator(task_id=table, conn_id="warehouse", sql=statements)

    # Nothing makes price_list wait for unit_costs, and the ledger has no column called region.
    unit_costs = rebuild("unit_costs", "SELECT product, cost / 1000 AS unit_cost FROM product_costs")
    price_list = rebuild("price_list", "SELECT product, unit_cost * 1.3 AS price FROM unit_costs")
    by_region = rebuild("by_region", "SELECT region, sum(amount) AS amount FROM ledger GROUP BY region")

# Meant for the end of February, which has no 30th.
with DAG("february_close", schedule="0 0 30 2 *", start_date=datetime(2026, 1, 1, tzinfo=UTC), tags=["demo"]):
    EmptyOperator(task_id="close_the_books")

with DAG("fx_rates", description="Loads the day's exchange rates.", tags=["demo"]):

    @task
    def load_rates() -> None:
        load_file("rates.csv", "rates", {"currency": str, "rate": float})

    load_rates()

with DAG("vendor_invoices", description="Loads the day's invoices, and always clears the file away.", tags=["demo"]):

    @task
    def load_invoices() -> None:
        load_file("invoices.csv", "invoices", {"vendor": str, "amount": float})

    @task(trigger_rule="all_done")
    def tidy_inbox() -> None:
        (INBOX / "invoices.csv").unlink(missing_ok=True)

    load_invoices() >> tidy_inbox()
