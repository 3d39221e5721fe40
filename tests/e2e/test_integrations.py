"""Real dbt, Cosmos and OpenLineage, in an environment that has them."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.observe.calls import ENGINES
from tests.support.homes import INTEGRATIONS, ROOT, found, new_home, query, run_dags, weave_json
from tests.support.servers import module

pytestmark = pytest.mark.e2e
HERE = Path(__file__).parent / "observed"
PASSWORD = "n0t-in-any-store"
CALLING = """
import json, os, pathlib
from airflow.sdk import DAG, task
from tests.observe.calls import transcript
with DAG("calling"):
    @task
    def call():
        told = transcript(json.loads(os.environ["ADDRESSES"]), range(8))
        pathlib.Path(os.environ["TOLD"]).write_text(json.dumps(told))
    call()
"""


def integrated_home(folder):
    airflow = new_home(folder, {"cosmos": {"enable_telemetry": False, "cache_dir": folder / "cosmos"}})
    transport = {"type": "file", "log_file_path": str(folder / "openlineage.json"), "append": True}
    airflow.env |= {
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
        "DO_NOT_TRACK": "1",
        "PATH": f"{INTEGRATIONS}:{airflow.env['PATH']}",
    }
    airflow.run("db", "migrate")
    return airflow


@pytest.fixture(scope="module")
def ran(postgres, tmp_path_factory):
    database = postgres.new_warehouse()
    airflow = integrated_home(tmp_path_factory.mktemp("dbt"))
    airflow.env |= {
        "AIRFLOW_CONN_WH": postgres.connection(database).replace("postgres@", f"postgres:{PASSWORD}@"),
        "WH_PORT": str(postgres.port),
        "WH_NAME": database,
        "DBT_ENV_SECRET_PASSWORD": PASSWORD,
    }
    shutil.copytree(HERE / "shop", airflow.home / "shop")
    shutil.copy(HERE / "integrated.py", airflow.dags)
    assert run_dags(airflow, "by_bash", "by_python", "by_cosmos", "by_transfer", programs=INTEGRATIONS) == [
        {"build": "success", "stale": "success", "test": "failed", "broken": "failed"},
        {"invoke": "success"},
        {"build": "success", "test": "failed"},
        {"copy": "success"},
    ]
    tables = {each["table"]: each for each in weave_json(airflow, "tables")["tables"]}
    return airflow, weave_json(airflow, "scan", status=1), tables


def counted(airflow, dag_id, task_id):
    [(text,)] = query(
        airflow, f"SELECT counts FROM weave_measurement WHERE (dag_id, task_id) = ('{dag_id}', '{task_id}')"
    )
    return {
        table["label"]: table["incomplete_reason"] or table["counts"]["rows"] for table in json.loads(text)["tables"]
    }


@pytest.mark.parametrize(("dag_id", "schema"), [("by_bash", ""), ("by_cosmos", "by_cosmos.")])
def test_models_seeds_and_snapshots_are_the_tasks_tables_with_their_graph_and_are_measured(ran, dag_id, schema):
    airflow, _, tables = ran
    chain = [schema + name for name in ("raw_orders", "stg_orders", "orders", "report", "history")]
    assert [tables[name]["upstream"] for name in chain] == [[], *([name] for name in chain[:-1])]
    assert all(tables[name]["writers"] == [{"dag_id": dag_id, "task_id": "build"}] for name in chain)
    assert counted(airflow, dag_id, "build") == dict(zip([chain[0], *chain[2:]], (6, 6, 1, 1), strict=True))
    assert PASSWORD not in str(query(airflow, "SELECT * FROM weave_measurement"))


@pytest.mark.parametrize(("dag_id", "task_id"), [("by_bash", "test"), ("by_python", "invoke"), ("by_cosmos", "test")])
def test_each_failed_or_warning_test_is_named_with_its_rows(ran, dag_id, task_id):
    _, report, _ = ran
    problems = found(report, rule="dbt.test", dag_id=dag_id, task_id=task_id)
    assert [(f["evidence"]["test"], f["evidence"]["rows"], f["confidence"]) for f in problems] == [
        ("unique_orders_id", 1, "high"),
        ("not_null_orders_status", 3, "low"),
    ]


def test_a_task_that_hides_a_failed_test_is_told_what_dbt_skipped_and_only_the_rest_is_measured(ran):
    airflow, report, _ = ran
    [failed] = found(report, rule="dbt.test", dag_id="by_python", confidence="high")
    assert '"unique_orders_id" of "by_python.orders" failed on 1 row' in failed["message"]
    assert 'dbt skipped "history" and "report" for it.' in failed["message"]
    assert counted(airflow, "by_python", "invoke") == {"by_python.raw_orders": 6, "by_python.orders": 6}


def test_a_failed_run_names_the_model_and_what_it_skipped(ran):
    _, report, _ = ran
    [failed] = found(report, rule="dbt.run", answer="problem")
    assert (failed["task_id"], failed["evidence"]["node"], failed["evidence"]["skipped"]) == (
        "broken",
        "orders",
        ["report"],
    )


def test_results_that_another_command_left_are_not_read(ran):
    _, report, _ = ran
    [unchecked] = found(report, rule="dbt.test", task_id="stale")
    assert '"dbt test" left no manifest and run results of its own' in unchecked["message"]


def test_an_operator_is_taken_at_what_it_tells_openlineage(ran):
    airflow, _, tables = ran
    assert tables["public.feed"]["upstream"] == tables["sales.feed"]["upstream"] == ["feed/{date}.csv"]
    assert tables["feed/{date}.csv"]["database"] == "s3://landing"
    assert counted(airflow, "by_transfer", "copy") == {
        "public.feed": 1000,
        "sales.feed": "is on a connection that Weave cannot see",
    }


def test_random_driver_calls_on_threads_give_the_same_with_weave_and_openlineage_as_without(
    postgres, mariadb, tmp_path
):
    airflow = integrated_home(tmp_path)
    (airflow.dags / "calling.py").write_text(CALLING)
    servers = {
        "postgres": {
            "host": "127.0.0.1",
            "port": postgres.port,
            "login": "postgres",
            "schema": postgres.new_database(),
        },
        "mysql": {"host": "127.0.0.1", "port": mariadb.port, "login": "root", "schema": mariadb.new_database()},
    }
    addresses = {driver: servers.get(engine, {"host": str(tmp_path / "file")}) for driver, engine in ENGINES.items()}
    module("MySQLdb")
    (tmp_path / "built").mkdir()
    (tmp_path / "built" / "MySQLdb").symlink_to(Path(find_spec("MySQLdb").origin).parent)
    told = {}
    for policy in ("True", "False"):
        file = tmp_path / f"told_{policy}.json"
        env = {"ADDRESSES": json.dumps(addresses), "TOLD": str(file), "PYTHONPATH": f"{ROOT}:{tmp_path / 'built'}"}
        assert run_dags(airflow, "calling", programs=INTEGRATIONS, AIRFLOW__WEAVE__POLICY=policy, **env) == [
            {"call": "success"}
        ]
        told[policy] = json.loads(file.read_text())
    assert told["True"] == told["False"]
    assert len(told["True"]) > 2000
    [(measurement,)] = query(airflow, "SELECT value FROM xcom WHERE key = 'weave_measurement'")
    assert all(server in measurement for server in ("postgres://", "mysql://", "sqlite://", "duckdb://"))
    assert "calling.call" in (tmp_path / "openlineage.json").read_text()


def test_a_column_is_followed_through_dbts_models(ran):
    airflow, _, _ = ran
    [impact] = weave_json(airflow, "impact", "by_cosmos.raw_orders.status")["impacts"]
    assert impact["downstream"] == ["by_cosmos.orders.status", "by_cosmos.stg_orders.status"]
    assert {(edge["how"], edge["task_id"]) for edge in impact["edges"]} >= {("dbt", "build")}
