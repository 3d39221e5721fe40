"""Weave's own DAGs: the scan, and the digest. Set them up in the [weave] section of Airflow's configuration."""

from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, Param

from weave_airflow.operators import (
    CHECK_OPERATORS,
    DigestOperator,
    FindTablesOperator,
    PlanScanOperator,
    PublishFindingsOperator,
)
from weave_airflow.sensors import ScheduleSensor
from weave_airflow.settings import settings

config = settings()
patient = {"retries": 2, "retry_delay": timedelta(seconds=30), "execution_timeout": timedelta(minutes=10)}

with DAG(
    "weave",
    description="Checks every DAG, and stores what it finds.",
    schedule=None if config.scan_schedule == "none" else config.scan_schedule,
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    dagrun_timeout=config.overdue_after,
    is_paused_upon_creation=False,
    tags=["weave"],
):
    plan = PlanScanOperator(task_id="plan", **patient)
    publish = PublishFindingsOperator(task_id="publish", **patient)
    limited = {"retries": 0, "execution_timeout": timedelta(seconds=config.family_timeout_seconds)}
    tables = FindTablesOperator.partial(task_id="find_tables", **limited).expand(shard=plan.output)
    for operator in CHECK_OPERATORS:
        # A shard whose tables were not found leaves the index incomplete, and the checks go on with what there is.
        check = operator.partial(task_id=f"check_{operator.family}", trigger_rule="all_done", **limited).expand(
            shard=plan.output
        )
        if operator.needs_tables:
            tables >> check
        check >> publish
    # Published apart, so that waiting for a cluster holds up no other family.
    schedules = ScheduleSensor.partial(task_id="check_schedule", **limited).expand(shard=plan.output)
    schedules >> PublishFindingsOperator(task_id="publish_schedule", **patient)

with DAG(
    "weave_digest",
    description="Leaves a user a message with the findings that they have not read.",
    schedule=None,
    params={"user": Param(None, type=["null", "string"], description="Whom it is for. Leave empty for yourself.")},
    is_paused_upon_creation=False,
    tags=["weave"],
):
    DigestOperator(task_id="deliver", **patient)
