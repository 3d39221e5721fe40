"""Alerts from a running Airflow, whose connections are in its database."""

import json

import pytest

from tests.support.homes import command, new_home, query

pytestmark = pytest.mark.e2e

SALES = """
from airflow.sdk import DAG, task

with DAG("sales", tags=["finance"]):
    @task
    def load(dag_run=None):
        assert not dag_run.conf.get("fail")
    load()
"""


def test_alerts_outlast_an_outage_a_hung_channel_a_restart_and_the_scheduler(tmp_path, web, mailbox):
    channels = {
        "a_hung": {"webhook": "hung", "timeout": 600},
        "hook": {"webhook": "hook"},
        "mail": {
            "notifier": "email",
            "arguments": {"to": "ops@example.com", "smtp_conn_id": "mail"},
            "tags": "finance",
        },
    }
    options = {"alert_channels": json.dumps(channels), "alert_wait_seconds": 2, "scheduler_grace_seconds": 1}
    airflow = new_home(tmp_path, {"weave": options})
    (airflow.dags / "sales.py").write_text(SALES)
    airflow.run("db", "migrate")

    def heard():
        return [(alert["state"], alert["rule"]) for body in web.accepted("/hunter2") for alert in body["alerts"]]

    web.status["/hunter2"] = 503
    try:
        airflow.start()
        admin = airflow.sign_in("admin")
        connections = {"hung": web.connection("/hang"), "hook": web.connection("/hunter2"), "mail": mailbox.connection}
        for conn_id, text in connections.items():
            fields = json.loads(text)
            fields |= {"connection_id": conn_id, "extra": json.dumps(fields.get("extra", {}))}
            admin.http.post("/api/v2/connections", json=fields).raise_for_status()
        admin.wait_for_dags("sales")
        assert admin.run("sales", fail=1) == "failed"
        airflow.wait_for("the mail, with one channel hung", lambda: mailbox.mails and "/hang" in dict(web.tries))
        airflow.wait_for("the refusal", lambda: "status 503" in airflow.log("api-server").read_text())
        assert admin.run("sales") == "success"
        airflow.wait_for("the second mail", lambda: len(mailbox.mails) == 2)

        airflow.stop("dag-processor")
        diagnosis = command(airflow, "weave", "doctor", status=1).stdout
        assert 'ok   The channel "mail" is set up' in diagnosis
        assert 'FIX  The channel "hook" has had 2 alerts waiting' in diagnosis

        airflow.stop()
        web.status.clear()
        # Minutes pass, and with them the wait after the last failed try.
        query(airflow, "UPDATE weave_channel SET not_before = datetime(not_before, '-5 minutes') WHERE name = 'hook'")
        airflow.start("api-server")
        airflow.wait_for("word of the scheduler", lambda: len(heard()) == 3 and len(mailbox.mails) == 3)
        airflow.start("scheduler")
        airflow.wait_for("word of its return", lambda: len(heard()) == 4 and len(mailbox.mails) == 4)
    finally:
        airflow.stop()

    assert heard() == [(state, rule) for rule in ("runs.failed", "weave.scheduler") for state in ("problem", "cleared")]
    assert [mail["Subject"].removeprefix("Weave, Airflow: ") for mail in mailbox.mails] == [
        '1 new problem in "sales"',
        '1 cleared in "sales"',
        "1 new problem (Scheduler is down)",
        "1 cleared",
    ]
    assert "hunter2" not in diagnosis + airflow.log("api-server").read_text()
