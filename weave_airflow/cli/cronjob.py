"""The `cronjob` command: the Kubernetes manifests that fire a DAG's declared events."""

from __future__ import annotations

import re
from argparse import Namespace
from pathlib import Path
from typing import Any, TextIO

import yaml

from weave_airflow.airflow_io.metadata.definitions import stored_definitions
from weave_airflow.cli.console import CommandError
from weave_airflow.cli.database import database
from weave_airflow.events import stored_events
from weave_airflow.model.schedule import DeclaredEvent
from weave_airflow.scan.client import api_url
from weave_airflow.schedules.cron import CronError, meaning, zone_named


def cronjob(args: Namespace, out: TextIO) -> int:
    with database() as session:
        stored = dict(stored_definitions(session, [args.dag_id])).get(args.dag_id)
    if stored is None:
        raise CommandError(f'No DAG has the id "{args.dag_id}".')
    events = [event for event in stored_events(stored) if args.event in (None, event.name)]
    if not events:
        which = f'no event called "{args.event}"' if args.event else "no event"
        raise CommandError(f'The DAG "{args.dag_id}" declares {which}. See weave_airflow.events.scheduled_event.')
    url = args.url or api_url().removesuffix("/weave")
    manifests = [manifest(args.dag_id, event, url, args.image, args.secret) for event in events]
    yaml.dump_all(manifests, out, Dumper=_Dumper, sort_keys=False)
    return 0


def manifest(dag_id: str, event: DeclaredEvent, url: str, image: str, secret: str) -> dict[str, Any]:
    try:
        zone_named(event.timezone)
        if not event.cron.startswith("@every"):
            meaning(event.cron)
    except CronError as error:
        raise CommandError(f'The event "{event.name}" is not valid: {error}.') from None
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,50}[a-z0-9])?", event.job):
        raise CommandError(f'"{event.job}" is not a CronJob\'s name of up to 52 characters. Give the event a `job`.')
    values = {"AIRFLOW_URL": url, "DAG_ID": dag_id, "EVENT": event.name}
    sources = {
        "JOB_NAME": {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-name']"}},
        "AIRFLOW_USERNAME": {"secretKeyRef": {"name": secret, "key": "username"}},
        "AIRFLOW_PASSWORD": {"secretKeyRef": {"name": secret, "key": "password"}},
    }
    container = {
        "name": "start-run",
        "image": image,
        "command": ["python3", "-c", (Path(__file__).parents[1] / "schedules" / "start_run.py").read_text()],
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


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Writes the script as a block, so that it can be read."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> Any:
        # Kubernetes takes more for a number or a boolean than this library does: 0800, 1e3, y.
        if tag.endswith(":str") and not re.fullmatch(r"[A-Za-z].+", value):
            style = "|" if "\n" in value else '"'
        return super().represent_scalar(tag, value, style)
