"""Real tasks remember their tables from run to run, and the gate stops what is downstream of a bad batch."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.homes import command, found, new_home, query, run_dags, weave_json

pytestmark = pytest.mark.e2e
# No two amounts are the same, so no row repeats another by chance.
TABLES = """
CREATE TABLE source AS SELECT n AS order_id, DATE '2026-05-01' + n / 200 AS day, 'r' || mod(n, 3) AS region,
    (50 + mod(n * 7919, 9973) / 100.0)::numeric(8, 2) AS amount FROM generate_series(0, 7999) n;
CREATE TABLE sales AS SELECT * FROM source WHERE day < '2026-06-01';
CREATE TABLE facts AS TABLE sales
"""


@pytest.fixture(scope="module")
def airflow(postgres, tmp_path_factory):
    with postgres.connect(database := postgres.new_database()) as connection:
        connection.execute(TABLES)
    airflow = new_home(tmp_path_factory.mktemp("batches"))
    airflow.env |= {"AIRFLOW_CONN_WH": postgres.connection(database), "WH_URL": postgres.url(database)}
    shutil.copy(Path(__file__).parent / "observed" / "daily.py", airflow.dags)
    airflow.run("db", "migrate")
    airflow.run("dags", "reserialize")
    return airflow


def run_of(dag_id, day, **conf):
    return f"{dag_id}={json.dumps({'day': f'2026-06-0{day}', **conf})}"


def test_a_file_loaded_twice_in_the_first_run_stays_a_finding_and_stops_nothing(airflow):
    runs = [
        run_of("ungated", 1, times=2),
        *(run_of("ungated", day) for day in (2, 3, 4)),
        run_of("ungated", 5, header="amt"),
    ]
    assert run_dags(airflow, *runs) == [{"append": "success", "after": "success"}] * 5
    problems = [
        f for f in found(weave_json(airflow, "scan", status=1), answer="problem") if f["rule"].startswith("data.")
    ]
    assert [(f["rule"], f["task_id"], f["evidence"]["table"], f["evidence"]["batch"]) for f in problems] == [
        ("data.columns", "append", "public.staged", "whole"),
        ("data.duplicates", "append", "public.facts", "2026-06-01"),
    ]
    assert '200 repeat the "order_id" of another' in problems[1]["message"]
    assert query(airflow, "SELECT key, count(*) FROM xcom WHERE key LIKE 'weave%' GROUP BY 1") == [("weave_memory", 3)]


def test_the_gate_fails_what_would_read_a_bad_batch_until_it_is_accepted_or_mended(airflow):
    healthy = dict.fromkeys(("load", "loaded", "report", "tidy"), "success")
    assert run_dags(airflow, run_of("gated", 1), run_of("gated", 2, times=2)) == [
        healthy,
        healthy | {"report": "failed"},
    ]
    [(run_id,)] = query(airflow, "SELECT run_id FROM task_instance WHERE (task_id, state) = ('report', 'failed')")
    again = ("airflow", "tasks", "test", "gated", "report", run_id)
    said = command(airflow, *again).stdout
    assert '"load" delivered bad data' in said
    assert "200 repeat" in said
    command(airflow, *re.search(r"`(airflow variables set \w+ yes)`", said)[1].split())
    assert "Weave stopped" not in command(airflow, *again).stdout
    assert run_dags(airflow, run_of("gated", 2), run_of("gated", 3)) == [healthy, healthy]
