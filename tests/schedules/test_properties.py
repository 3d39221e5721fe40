from datetime import UTC, datetime, timedelta

import pendulum
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, CronDataIntervalTimetable, CronTriggerTimetable
from airflow.serialization.serialized_objects import DagSerialization
from hypothesis import given, settings
from hypothesis import strategies as st

from weave_airflow.checks.engine import judge
from weave_airflow.checks.schedule import SCHEDULE
from weave_airflow.model.schedule import DeclaredEvent, Schedules, Span, Started
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.schedules.cron import meaning
from weave_airflow.schedules.fires import declared_event, timetable_event

CRONS = st.builds(
    "{} {} * * {}".format,
    st.sampled_from(["0", "30", "15,45"]),
    st.sampled_from(["*", "1", "2", "1-3", "*/6", "0,23"]),
    st.sampled_from(["*", "0", "1-5", "6,0"]),
)
CHANGES = st.sampled_from(
    [
        ("America/Chicago", datetime(2026, 3, 8, tzinfo=UTC)),
        ("America/Chicago", datetime(2026, 11, 1, tzinfo=UTC)),
        ("Europe/Paris", datetime(2026, 3, 29, tzinfo=UTC)),
        ("Europe/Paris", datetime(2026, 10, 25, tzinfo=UTC)),
        ("Australia/Lord_Howe", datetime(2026, 4, 5, tzinfo=UTC)),
        ("Asia/Kolkata", datetime(2026, 4, 5, tzinfo=UTC)),
    ]
)
MINUTE, WINDOW = timedelta(minutes=1), timedelta(days=3)


def missed(event, now):
    outcome = judge(SCHEDULE, Dag("sales", schedules=Schedules((event,))), Context(now), now)
    findings = [f for f in outcome.findings if f.rule != "schedule.out_of_step"]
    assert {(f.rule, f.answer) for f in findings} <= {("schedule.missed", "problem")}
    return sum(f.evidence["missed"] for f in findings)


@settings(max_examples=60)
@given(CRONS, CHANGES, st.sampled_from([CronTriggerTimetable, CronDataIntervalTimetable]), st.integers(0, 30))
def test_a_timetables_complete_history_misses_nothing_and_each_run_removed_from_its_end_is_found(
    cron, change, kind, cut
):
    zone, day = change
    saved, now = day - WINDOW + 7 * MINUTE, day + WINDOW + 7 * MINUTE
    with DAG("sales", schedule=kind(cron, timezone=zone), start_date=pendulum.datetime(2026, 1, 1, tz=zone)) as dag:
        EmptyOperator(task_id="load")
    stored = DagSerialization.to_dict(dag)
    infos = DagSerialization.from_dict(DagSerialization.to_dict(dag)).iter_dagrun_infos_between(saved - 3 * WINDOW, now)
    runs = [
        Started(
            str(i.run_after),
            i.run_after,
            Span(i.run_after, i.run_after + MINUTE),
            True,
            interval=tuple(i.data_interval),
        )
        for i in infos
        if saved <= i.run_after <= now - 15 * MINUTE
    ]
    for removed in {0, min(1, len(runs)), min(cut, len(runs)), len(runs)}:
        assert missed(timetable_event(stored["dag"], saved, runs[: len(runs) - removed], now), now) == removed


@settings(max_examples=40)
@given(CRONS, CHANGES, st.integers(0, 30))
def test_a_declared_events_fires_are_the_times_that_its_clock_shows(cron, change, cut):
    zone, day = change
    saved, now = day - WINDOW + 7 * MINUTE, day + WINDOW + 7 * MINUTE
    minutes, hours, dates = meaning(cron)
    shown = {}
    for quarter in range(1, 6 * 96):
        moment = day - WINDOW + quarter * 15 * MINUTE
        local = pendulum.instance(moment).in_timezone(zone)
        if (
            local.minute in minutes
            and local.hour in hours
            and (local.month, local.day, local.isoweekday() % 7) in dates
        ):
            shown.setdefault(local.format("YYYY-MM-DD HH:mm"), moment)
    runs = [Started(name, at, Span(at, at + MINUTE), event="e") for name, at in shown.items()]
    event = DeclaredEvent("e", cron, zone, True, None, "job", "default", "k8s")
    for removed in {0, min(cut, len(runs)), len(runs)}:
        assert missed(declared_event(event, saved, runs[: len(runs) - removed], now), now) == removed
