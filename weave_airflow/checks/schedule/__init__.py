"""Whether scheduled events start their runs."""

from weave_airflow.checks.rule import Family, Needs
from weave_airflow.checks.schedule import invalid, missed, out_of_step, overlap, stopped

SCHEDULE = Family(
    "schedule", "schedules", (invalid.RULE, missed.RULE, overlap.RULE, out_of_step.RULE, stopped.RULE), Needs.SCHEDULES
)
