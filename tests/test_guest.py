"""The policy, the callback and the settings, which run inside other people's processes."""

import os
import socket
import subprocess
import sys
import textwrap
import threading

import pytest
from airflow.dag_processing.dagbag import DagBag

from tests.support.homes import ROOT
from weave_airflow import callbacks
from weave_airflow.callbacks import on_run_end
from weave_airflow.scan.client import api_url
from weave_airflow.settings import Settings, read_settings


def load(tmp_path, source):
    (tmp_path / "dag.py").write_text("from airflow.sdk import DAG\n" + textwrap.dedent(source))
    bag = DagBag(tmp_path / "dag.py")
    assert bag.import_errors == {}
    return bag.dags


def test_the_policy_adds_its_callback_after_the_users_own_and_only_once(tmp_path):
    dags = load(
        tmp_path,
        """
        from weave_airflow.callbacks import on_run_end
        shared = [print]
        bare = DAG("bare")
        own = DAG("own", on_success_callback=repr, on_failure_callback=shared)
        twin = DAG("twin", on_failure_callback=shared)
        by_hand = DAG("by_hand", on_failure_callback=on_run_end)
        """,
    )
    assert (dags["bare"].has_on_success_callback, dags["bare"].has_on_failure_callback) == (True, True)
    assert dags["own"].on_success_callback == [repr, on_run_end]
    assert dags["own"].on_failure_callback == dags["twin"].on_failure_callback == [print, on_run_end]
    assert dags["by_hand"].on_failure_callback == [on_run_end]


def test_the_policy_can_be_turned_off(tmp_path, configure):
    configure(policy="False")
    assert not load(tmp_path, 'dag = DAG("bare")')["bare"].has_on_failure_callback


def test_a_dag_that_the_policy_cannot_change_still_imports(tmp_path):
    source = """
        class Awkward(list):
            def __contains__(self, item):
                raise RuntimeError
        dag = DAG("awkward", on_success_callback=Awkward([print]))
        """
    assert load(tmp_path, source)["awkward"].on_success_callback == [print]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("shard_size", "0"),
        ("policy", "perhaps"),
        ("scan_schedule", "often"),
        ("operators", "{"),
        ("operators", '{"A": {"nope": 1}}'),
        ("api_url", "user:hunter2@host"),
    ],
)
def test_a_bad_setting_is_named_and_weaves_dags_still_import(configure, name, value):
    configure(**{name: value}, project_name="Ours")
    config, [fault] = read_settings()
    assert config == Settings(project_name="Ours")
    assert f"[weave] {name}" in fault
    assert "hunter2" not in fault
    assert sorted(DagBag(ROOT / "dags" / "weave.py").dags) == ["weave", "weave_digest"]


def test_a_percent_sign_in_the_configuration_file_is_named(tmp_path):
    (tmp_path / "airflow.cfg").write_text("[weave]\nproject_name = 100% Costs\n")
    script = "from weave_airflow.settings import read_settings; print(read_settings()[1])"
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True)
    assert "[weave] project_name is not valid: in airflow.cfg, write % as %%" in done.stdout


@pytest.mark.parametrize(
    ("env", "url"),
    [
        ({"API__BASE_URL": "http://127.0.0.1:1/air/"}, "http://127.0.0.1:1/air/weave"),
        ({"CORE__EXECUTION_API_SERVER_URL": "http://127.0.0.1:2/air/execution/"}, "http://127.0.0.1:2/air/weave"),
        ({"WEAVE__API_URL": "https://127.0.0.1:3/"}, "https://127.0.0.1:3/weave"),
    ],
)
def test_weave_finds_the_server_where_airflows_workers_do(monkeypatch, env, url):
    for name, value in env.items():
        monkeypatch.setenv(f"AIRFLOW__{name}", value)
    assert api_url() == url


@pytest.mark.slow
def test_a_server_that_never_finishes_answering_costs_a_batch_of_callbacks_two_waits(tmp_path, configure, monkeypatch):
    monkeypatch.setattr(callbacks, "_spent", [])
    monkeypatch.setenv("AIRFLOW_VAR_WEAVE_CALLBACK_SECRET", "s")
    calls, done = [], threading.Event()

    def trickle(connection):
        with connection:
            connection.sendall(b"HTTP/1.1 202 Accepted\r\nContent-Length: 1000\r\n\r\n")
            while not done.wait(0.5):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            server.settimeout(0.2)
            while not done.is_set():
                try:
                    calls.append(server.accept()[0])
                except OSError:
                    continue
                threading.Thread(target=trickle, args=(calls[-1],), daemon=True).start()

        threading.Thread(target=serve, daemon=True).start()
        configure(api_url=f"http://127.0.0.1:{server.getsockname()[1]}")
        dag = load(tmp_path, 'dag = DAG("bare")')["bare"]
        try:
            for number in range(50):
                on_run_end({"dag": dag, "run_id": f"run_{number}"})
        finally:
            done.set()
    assert len(calls) == 2


def test_what_the_scheduler_and_the_dag_processor_import_stays_light():
    script = f"""
import sys
import weave_airflow.policy
from airflow import plugins_manager
from airflow.dag_processing.dagbag import DagBag
plugins_manager.get_fastapi_plugins()
assert DagBag({str(ROOT / "dags" / "weave.py")!r}).dags["weave"].has_on_failure_callback
heavy = {{"pandas", "scipy", "sqlglot", "weave_airflow.server", "weave_airflow.checks"}} & set(sys.modules)
sys.exit(str(heavy) if heavy else 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
