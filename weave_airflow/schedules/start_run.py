"""Starts the DAG's run for this CronJob, unless one is going already."""

import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from typing import Any


def call(path: str, body: object = None, token: str = "") -> Any:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(os.environ["AIRFLOW_URL"].rstrip("/") + path, data, headers)
    with urllib.request.urlopen(request, timeout=30) as answer:
        return json.load(answer)


def main() -> None:
    login = {"username": os.environ["AIRFLOW_USERNAME"], "password": os.environ["AIRFLOW_PASSWORD"]}
    token, event = call("/auth/token", login)["access_token"], os.environ["EVENT"]
    runs = f"/api/v2/dags/{urllib.parse.quote(os.environ['DAG_ID'])}/dagRuns"
    if call(f"{runs}?state=queued&state=running&limit=1", token=token)["dag_runs"]:
        print("The DAG is running already, so no run was started.")
        return
    # Named after the job, so that a pod which is tried again starts no second run.
    run = {"dag_run_id": f"event__{os.environ['JOB_NAME']}", "logical_date": None, "conf": {"weave_event": event}}
    try:
        print("Started", call(runs, run, token)["dag_run_id"])
    except urllib.error.HTTPError as error:
        if error.code != 409:
            sys.exit(f"Airflow answered {error.code}: {error.read().decode()}")


if __name__ == "__main__":
    main()
