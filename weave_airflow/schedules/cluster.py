"""Reads CronJobs and their jobs from Kubernetes. It only lists."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from weave_airflow.model.schedule import CronJob, Namespace
from weave_airflow.model.snapshot import Dag

PAGE_SIZE = 200
_MOST_PAGES = 100
_SECONDS = 5
_DUE = "batch.kubernetes.io/cronjob-scheduled-timestamp"


def read_namespaces(
    dags: Iterable[Dag], known: Mapping[tuple[str, str], Namespace] | None = None
) -> dict[tuple[str, str], Namespace]:
    """Adds those that the DAGs' declared events name, so without one no cluster is contacted."""
    places = {event.declared.place for dag in dags for event in dag.schedules.events if event.declared}
    found = dict(known or {})
    for conn_id, namespace in sorted(places - found.keys()):
        down = (each for (cluster, _), each in found.items() if cluster == conn_id and each.may_recover)
        found[conn_id, namespace] = next(down, None) or _read(conn_id, namespace)
    return found


def _read(conn_id: str, namespace: str) -> Namespace:
    cluster = f'the cluster of "{conn_id}"'
    try:
        from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook
        from kubernetes import client
        from urllib3.exceptions import HTTPError
    except ImportError:
        return Namespace(incomplete_reason="the extra weave-airflow[kubernetes] is not installed here")
    from airflow.sdk import Connection

    try:
        # The hook would fall back on whatever cluster this machine's own kubeconfig names.
        Connection.get(conn_id)
    except Exception:  # noqa: BLE001
        return Namespace(incomplete_reason=f'the connection "{conn_id}" is not defined here')
    try:
        with KubernetesHook(conn_id).get_conn() as connection:
            batch = client.BatchV1Api(connection)
            jobs = {item["metadata"]["name"]: _cron_job(item) for item in _items(batch, "cron_job", namespace)}
            for name, due in _failures(_items(batch, "job", namespace)):
                if name in jobs:
                    jobs[name] = replace(jobs[name], last_failed_at=max(due, jobs[name].last_failed_at or due))
            return Namespace(jobs)
    except client.ApiException as error:
        if error.status in (401, 403):
            return Namespace(
                incomplete_reason=f'{cluster} refused to list the jobs of the namespace "{namespace}" ({error.status})'
            )
        return Namespace(incomplete_reason=f"{cluster} answered with an error ({error.status})", may_recover=True)
    except (HTTPError, OSError):
        return Namespace(incomplete_reason=f"{cluster} did not answer", may_recover=True)
    except Exception as error:  # noqa: BLE001
        return Namespace(incomplete_reason=f"{cluster} could not be read ({type(error).__name__})")


def _items(batch: Any, kind: str, namespace: str) -> Iterator[dict[str, Any]]:
    # Raw JSON: the client's models are slow to build, and refuse what a cluster of another version may send.
    list_page: Callable[..., Any] = getattr(batch, f"list_namespaced_{kind}")
    token = None
    for _ in range(_MOST_PAGES):
        answer = list_page(
            namespace, limit=PAGE_SIZE, _continue=token, _request_timeout=_SECONDS, _preload_content=False
        )
        page = json.loads(answer.data)
        yield from page["items"]
        if not (token := page["metadata"].get("continue")):
            return
    raise OverflowError


def _cron_job(item: dict[str, Any]) -> CronJob:
    spec, fired = item["spec"], item.get("status", {}).get("lastScheduleTime")
    return CronJob(
        spec["schedule"], spec.get("timeZone"), bool(spec.get("suspend")), fired and datetime.fromisoformat(fired)
    )


def _failures(items: Iterable[dict[str, Any]]) -> Iterator[tuple[str, datetime]]:
    for item in items:
        metadata, conditions = item["metadata"], item.get("status", {}).get("conditions") or ()
        if any(each["type"] in ("Failed", "FailureTarget") and each["status"] == "True" for each in conditions):
            due = datetime.fromisoformat(metadata.get("annotations", {}).get(_DUE) or metadata["creationTimestamp"])
            yield from (
                (owner["name"], due) for owner in metadata.get("ownerReferences", ()) if owner["kind"] == "CronJob"
            )
