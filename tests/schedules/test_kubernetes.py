"""The schedule rules against a real kube-apiserver and controller-manager."""

import shutil
import socket
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.homes import new_home, shell
from tests.support.kubernetes import INSTALLED, Kubernetes, connection, eventually, kubeconfig
from tests.support.manual import blocks
from tests.support.servers import free_port, program
from weave_airflow.checks.engine import judge
from weave_airflow.checks.schedule import SCHEDULE
from weave_airflow.model.schedule import DeclaredEvent, Event, Schedules
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.schedules import cluster as reading
from weave_airflow.schedules.cron import CronError, meaning
from weave_airflow.schedules.cronjob import manifest
from weave_airflow.schedules.fires import declared_event

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def cluster():
    with Kubernetes() as kubernetes:
        yield kubernetes


@pytest.fixture
def event(cluster, monkeypatch):
    """An event in a namespace of its own, read by a user who may only list."""
    namespace = f"n{uuid.uuid4().hex[:8]}"
    cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
    monkeypatch.setenv("AIRFLOW_CONN_K8S", connection(cluster.kubeconfig("reader")))
    return DeclaredEvent("nightly", "0 0 * * 0", "Europe/Paris", True, None, "sales-nightly", namespace, "k8s")


def cronjobs(event):
    return f"/apis/batch/v1/namespaces/{event.namespace}/cronjobs"


def apply(cluster, event, **spec):
    body = manifest("sales", event, "http://127.0.0.1:1", "python:3.12-slim", "login")
    body["spec"] |= spec
    cluster.create(cronjobs(event), body)


def findings(event, rule="schedule.out_of_step", saved=timedelta(0)):
    now = datetime.now(UTC)
    dag = Dag("sales", schedules=Schedules((declared_event(event, now - saved, [], now),)))
    outcome = judge(SCHEDULE, dag, Context(now, namespaces=reading.read_namespaces([dag])), now)
    return [finding for finding in outcome.findings if finding.rule == rule]


@pytest.mark.parametrize(
    ("enabled", "job", "differences"),
    [
        (True, {}, []),
        (False, {}, []),
        (False, None, []),
        (True, {"schedule": "@weekly", "timeZone": "Europe/Berlin"}, []),
        (True, {"schedule": "0 0 ? JAN-DEC SUN"}, []),
        (True, None, ["no_job"]),
        (True, {"suspend": True}, ["job_paused"]),
        (False, {"suspend": False}, ["job_live"]),
        (True, {"schedule": "0 0 * * 1"}, ["schedule"]),
        (True, {"schedule": "0 0 1-31 * 0"}, ["schedule"]),
        (True, {"schedule": "@every 90s"}, ["schedule"]),
        (True, {"timeZone": None}, ["timezone"]),
        (True, {"timeZone": "Africa/Lagos"}, ["timezone"]),
    ],
)
def test_each_disagreement_is_found_and_two_spellings_agree(cluster, event, enabled, job, differences):
    event = replace(event, enabled=enabled)
    if job is not None:
        apply(cluster, event, **job)
    assert [finding.evidence.get("difference", finding.text) for finding in findings(event)] == differences


def test_a_cron_is_valid_exactly_where_the_cluster_accepts_it(cluster, event):
    crons = "*/7 1-5,9 * * *|5/10 * * * mon-FRI|0 0 30 2 *|@daily|0 0 ? * 6|0 0 * * */7|0 0 * * 7|0 0 L * *|0 0 * * 1#2"
    crons += "|0 0 0 * * *|60 * * * *|0 0 0 * *|* * * 13 *|CRON_TZ=UTC 0 0 * * *|@reboot|*/0 * * * *|0 5-1 * * *|x"
    body = manifest("sales", event, "http://127.0.0.1:1", "python", "login")
    wrong = []
    for cron in crons.split("|"):
        body["spec"]["schedule"] = cron
        accepted = cluster.http.post(cronjobs(event), params={"dryRun": "All"}, json=body).is_success
        try:
            understood = bool(meaning(cron))
        except CronError:
            understood = False
        wrong += [cron] * (accepted != understood)
    assert wrong == []


def test_a_missed_run_says_whether_the_cluster_never_fired_or_its_job_failed(cluster, event):
    fortnight = timedelta(days=15)
    # With no deadline, the cluster makes up for a fire that it missed.
    apply(cluster, event, startingDeadlineSeconds=None)
    path = f"{cronjobs(event)}/{event.job}"
    cluster.patch(path, {"spec": {"jobTemplate": {"spec": {"activeDeadlineSeconds": 1}}}})
    [never] = findings(event, "schedule.missed", fortnight)
    assert never.evidence["why"] == "never_fired"

    cluster.patch(f"{path}/status", {"status": {"lastScheduleTime": f"{datetime.now(UTC) - fortnight:%FT%TZ}"}})
    eventually(lambda: findings(event, "schedule.missed", fortnight)[0].evidence["why"] == "job_failed")
    assert "its job failed" in findings(event, "schedule.missed", fortnight)[0].text


def test_the_manuals_lines_make_a_job_that_is_in_step_and_finds_its_login(cluster, event, migrated_sqlite, tmp_path):
    airflow = new_home(tmp_path)
    shutil.copy(migrated_sqlite, airflow.home)
    (airflow.dags / "sales.py").write_text(blocks("python", "schedules.md")[0])
    cluster.create("/api/v1/namespaces", {"metadata": {"name": "data"}})
    script = "airflow dags reserialize\n" + blocks("sh", "schedules.md")[0]
    kubectl = {"KUBECONFIG": str(cluster.folder / "kubeconfig"), "KUBECACHEDIR": str(tmp_path / "cache")}
    shell(airflow, script, program("kubectl", INSTALLED), **kubectl)

    event = replace(event, cron="0 2 * * *", namespace="data")
    assert findings(event) == []
    job = cluster.http.get(f"{cronjobs(event)}/{event.job}").json()
    [container] = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    wanted = [each.get("valueFrom", {}).get("secretKeyRef") for each in container["env"]]
    held = cluster.http.get("/api/v1/namespaces/data/secrets/airflow-login").json()["data"]
    assert {(each["name"], each["key"]) for each in wanted if each} == {("airflow-login", key) for key in held}


def test_every_page_is_read(cluster, event, monkeypatch):
    monkeypatch.setattr(reading, "PAGE_SIZE", 2)
    for name in ("a", "b", "c", "d", event.job):
        apply(cluster, replace(event, job=name))
    assert findings(event) == []


@pytest.mark.parametrize(("token", "status"), [("wrong", "401"), ("nobody", "403")])
def test_a_refused_token_is_unchecked(cluster, event, monkeypatch, token, status):
    monkeypatch.setenv("AIRFLOW_CONN_K8S", connection(cluster.kubeconfig(token)))
    [finding] = findings(event)
    assert (finding.answer, status in finding.text, finding.interrupted) == ("unchecked", True, True)


def test_a_cluster_that_is_down_or_not_configured_is_unchecked_and_missed_runs_are_still_found(monkeypatch):
    event = DeclaredEvent("nightly", "@daily", "UTC", True, None, "job", "default", "k8s")
    assert "not defined" in findings(event)[0].text
    monkeypatch.setenv("AIRFLOW_CONN_K8S", connection(kubeconfig(f"https://127.0.0.1:{free_port()}", "t")))
    assert [(f.answer, f.text) for f in findings(event)] == [("unchecked", 'the cluster of "k8s" did not answer')]
    assert [f.evidence["why"] for f in findings(event, "schedule.missed", timedelta(days=3))] == [None]


def test_a_silent_cluster_is_given_up_on_and_none_is_contacted_without_a_declared_event(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = connection(kubeconfig(f"https://127.0.0.1:{server.getsockname()[1]}", "t"))
        monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", config)
        dag = Dag("sales", schedules=Schedules((Event("@daily", datetime.now(UTC)),)))
        assert reading.read_namespaces([dag]) == {}
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        monkeypatch.setattr(reading, "_SECONDS", 1)
        event = DeclaredEvent("nightly", "@daily", "UTC", True, None, "job", "default", "kubernetes_default")
        assert "did not answer" in findings(event)[0].text
