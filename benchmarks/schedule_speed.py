"""Judging a one-minute schedule that died a year ago, against one that died a day ago."""

import statistics
import time
from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from weave_airflow.checks.engine import judge
from weave_airflow.checks.schedule import SCHEDULE
from weave_airflow.model.schedule import Schedules
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.schedules.fires import timetable_event

NOW = datetime(2026, 12, 25, tzinfo=UTC)
STORED = DagSerialization.to_dict(DAG("minutely", schedule="* * * * *", start_date=NOW - timedelta(days=400)))["dag"]


def seconds(dead_for: timedelta) -> float:
    started = time.process_time()
    event = timetable_event(STORED, NOW - dead_for, [], NOW)
    assert event is not None
    [finding] = judge(SCHEDULE, Dag("minutely", schedules=Schedules((event,))), Context(NOW), NOW).findings
    assert finding.rule == "schedule.missed"
    return time.process_time() - started


if __name__ == "__main__":
    pairs = [(seconds(timedelta(days=365)), seconds(timedelta(days=1))) for _ in range(5)]
    year, day = map(statistics.median, zip(*pairs, strict=True))
    print(f"a one-minute schedule dead for a year: {year / day:.2f} x one dead for a day ({year:.2f} s, {day:.2f} s)")
