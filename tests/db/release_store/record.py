"""Writes store.json: what a running Airflow stored with Weave 0.1.0, and what that Weave then answered.

Check out the commit 25cf077, and run this file with that folder on PYTHONPATH and as the working directory.
"""

import json
import random
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlalchemy import MetaData, create_engine, select

from tests.support.homes import command, found, new_home
from tests.support.servers import Postgres
from weave_airflow.db.tables import REVISION

HERE = Path(__file__).parent
OF_AIRFLOW = {
    "dag_run": "id dag_id run_id state run_type run_after start_date end_date",
    "task_instance": "id dag_id run_id task_id map_index state duration start_date end_date pool",
    "xcom": "dag_run_id dag_id run_id task_id map_index key value timestamp",
    "task_state_store": "dag_run_id dag_id run_id task_id map_index key value updated_at",
}


def play(airflow):
    ann = airflow.sign_in("ann")
    ann.wait_for_dags("weave", "payroll", "flaky", "broken")
    assert ann.run("flaky", fail=1) == "failed"
    for conf in (*[{}] * 4, {"factor": 3, "rows": 80}):
        assert ann.run("payroll", **conf) == "success"
    assert ann.run("flaky") == ann.run("weave") == "success"
    report = ann.get("/weave/report")
    read = [each["id"] for each in found(report, rule="data.spread", answer="problem")]
    ann.http.post("/weave/read", json={"ids": read}).raise_for_status()
    [broken] = found(report, rule="config.sql", answer="problem")
    until = (datetime.now(UTC) + timedelta(days=300)).isoformat()
    snooze = {"ids": [broken["id"]], "reason": "Réparé en janvier 🛠", "until": until}
    ann.http.post("/weave/snooze", json=snooze).raise_for_status()
    return {"report": ann.get("/weave/report"), "messages": ann.get("/weave/messages")["messages"]}


def dump(url):
    engine, metadata = create_engine(url), MetaData()
    metadata.reflect(engine, only=lambda name, _: name.startswith("weave_") or name in OF_AIRFLOW)
    queries = {name: select(table) for name, table in metadata.tables.items() if name.startswith("weave_")}
    for name, columns in OF_AIRFLOW.items():
        table = metadata.tables[name]
        queries[name] = select(*table.c[*columns.split()]).where(table.c.dag_id != "weave")
    with engine.connect() as connection:
        return {name: [row._asdict() for row in connection.execute(query)] for name, query in queries.items()}


def record(folder, url):
    # The channel's connection does not exist, so its alerts stay in the outbox.
    weave = {"alert_channels": '{"ops": {"webhook": "ops"}}', "alert_wait_seconds": 1, "scan_schedule": "none"}
    airflow = new_home(folder, {"weave": weave, "database": {"sql_alchemy_conn": url}}, {"ann": "admin"})
    airflow.env["AIRFLOW_CONN_WH"] = json.dumps({"conn_type": "sqlite", "host": str(folder / "wh.db")})
    dice = random.Random(1)
    with closing(sqlite3.connect(folder / "wh.db")) as warehouse, warehouse:
        for table in ("feed", "salaries", "sales"):
            warehouse.execute(f"CREATE TABLE {table} (id integer, amt real)")
        warehouse.execute("CREATE TABLE notes (note text)")
        feed = [(number, round(dice.lognormvariate(11, 0.3), 2)) for number in range(1, 121)]
        warehouse.executemany("INSERT INTO feed VALUES (?, ?)", feed)
    shutil.copy(HERE / "dags.py", airflow.dags)
    airflow.run("db", "migrate")
    command(airflow, "weave", "init")
    try:
        airflow.start()
        answered = play(airflow)
    finally:
        airflow.stop()
    # With no server, this run's measurements wait in XCom. The next run's task fails, and leaves its state.
    command(airflow, "airflow", "dags", "test", "payroll", "--conf", '{"factor": 9}')
    command(airflow, "airflow", "dags", "test", "payroll", "--conf", '{"rows": "nope"}', status=1)
    return {"at": datetime.now(UTC), "feed": [amt for _, amt in feed], **answered, "tables": dump(url)}


if __name__ == "__main__":
    assert REVISION == "0001", "This is not the release."
    with Postgres() as postgres, tempfile.TemporaryDirectory(prefix="airflow-", dir="/tmp") as folder:
        whole = record(Path(folder), postgres.url(postgres.new_database()))
    (HERE / "store.json").write_text(json.dumps(whole, indent=1, default=str, ensure_ascii=False) + "\n")
    sys.exit(", ".join(f"{name} is empty" for name, rows in whole["tables"].items() if not rows) or None)
