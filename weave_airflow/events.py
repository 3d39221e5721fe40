"""Declares that a Kubernetes CronJob triggers a DAG."""

from __future__ import annotations

import json
import re
from dataclasses import asdict
from typing import TYPE_CHECKING

from weave_airflow.airflow_io.definitions.embedding import EVENTS
from weave_airflow.model.schedule import DeclaredEvent

if TYPE_CHECKING:
    from airflow.sdk import DAG

__all__ = ["scheduled_event"]


def scheduled_event(
    dag: DAG,
    name: str,
    *,
    cron: str,
    timezone: str = "UTC",
    enabled: bool = True,
    owner: str | None = None,
    job: str | None = None,
    namespace: str = "default",
    conn_id: str = "kubernetes_default",
) -> None:
    """A cron or timezone that cannot be read does not fail the import. Weave reports it."""
    if not re.fullmatch(r"[\w.-]{1,60}", name, re.ASCII):
        raise ValueError(f"An event's name is 1 to 60 letters, digits, dots, dashes or underscores, not {name!r}.")
    if name in dag.edge_info.get(EVENTS, {}):
        raise ValueError(f'The DAG "{dag.dag_id}" already has an event called "{name}".')
    job = job or re.sub(r"[^a-z0-9]+", "-", f"{dag.dag_id}-{name}".lower()).strip("-")
    event = DeclaredEvent(name, str(cron), str(timezone), bool(enabled), owner and str(owner), job, namespace, conn_id)
    dag.set_edge_info(EVENTS, name, {"label": json.dumps(asdict(event))})
