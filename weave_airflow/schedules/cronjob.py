"""The Kubernetes manifests that fire a DAG's declared events."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from weave_airflow.model.schedule import DeclaredEvent
from weave_airflow.schedules.cron import CronError, meaning, zone_named


def manifest(dag_id: str, event: DeclaredEvent, url: str, image: str, secret: str) -> dict[str, Any]:
    try:
        zone_named(event.timezone)
        if not event.cron.startswith("@every"):
            meaning(event.cron)
    except CronError as error:
        raise CronError(f'The event "{event.name}" is not valid: {error}.') from None
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,50}[a-z0-9])?", event.job):
        raise CronError(f'"{event.job}" is not a CronJob\'s name of up to 52 characters. Give the event a `job`.')
    values = {"AIRFLOW_URL": url, "DAG_ID": dag_id, "EVENT": event.name}
    sources = {
        "JOB_NAME": {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-name']"}},
        "AIRFLOW_USERNAME": {"secretKeyRef": {"name": secret, "key": "username"}},
        "AIRFLOW_PASSWORD": {"secretKeyRef": {"name": secret, "key": "password"}},
    }
    container = {
        "name": "start-run",
        "image": image,
        "command": ["python3", "-c", (Path(__file__).parent / "start_run.py").read_text()],
        "env": [{"name": name, "value": value} for name, value in values.items()]
        + [{"name": name, "valueFrom": source} for name, source in sources.items()],
    }
    pod = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": event.job, "namespace": event.namespace},
        "spec": {
            "schedule": event.cron,
            "timeZone": event.timezone,
            "suspend": not event.enabled,
            # Without one, a job that is resumed fires at once for the last time that it missed.
            "startingDeadlineSeconds": 300,
            "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": {"backoffLimit": 2, "activeDeadlineSeconds": 600, "template": {"spec": pod}}},
        },
    }


def as_yaml(manifests: list[dict[str, Any]]) -> str:
    return str(yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False))


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Writes the script as a block, so that it can be read."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
        # Kubernetes takes more for a number or a boolean than this library does: 0800, 1e3, y.
        if tag.endswith(":str") and not re.fullmatch(r"[A-Za-z].+", value):
            style = "|" if "\n" in value else '"'
        return super().represent_scalar(tag, value, style)
