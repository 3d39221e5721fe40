from datetime import UTC, datetime, timedelta

import pendulum
import pytest
from airflow.jobs.job import Job
from airflow.models.dag import DagModel
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, AssetOrTimeSchedule, CronDataIntervalTimetable, CronTriggerTimetable
from sqlalchemy import select, update

from tests.support.deployment import full_scan, read_dags
from weave_airflow.checks.engine import judge
from weave_airflow.checks.rule import Needs
from weave_airflow.checks.schedule import SCHEDULE
from weave_airflow.events import scheduled_event
from weave_airflow.findings import reports
from weave_airflow.findings.inbox import inbox
from weave_airflow.findings.report.text import Length, as_text
from weave_airflow.findings.reports import Reader
from weave_airflow.model.snapshot import Context
from weave_airflow.scan.run_end import evaluate_run

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def june(day, hour=0, minute=0):
    return datetime(2026, 6, day, hour, minute, tzinfo=UTC)


def make(schedule, dag_id="sales", tasks=("load",), **arguments):
    with DAG(dag_id, schedule=schedule, **{"start_date": datetime(2025, 1, 1, tzinfo=UTC), **arguments}) as dag:
        for task_id in tasks:
            EmptyOperator(task_id=task_id)
    return dag


def fired(deployment, at, lasting=timedelta(minutes=1), late=timedelta(0), interval=timedelta(0), **fields):
    times = {"run_after": at, "start_date": at + late, "end_date": lasting and at + late + lasting}
    dates = {"logical_date": at - interval, "data_interval_start": at - interval, "data_interval_end": at}
    fields = {"run_type": "scheduled", **times, **dates, **fields}
    return deployment.run("sales", "success" if lasting else "running", tasks=[], **fields)[0]


def findings(session, now):
    [dag] = read_dags(session, ["sales"], now, Needs.SCHEDULES)
    return judge(SCHEDULE, dag, Context(now), now).findings


def said(session, now):
    return {f.rule.removeprefix("schedule."): f.evidence.get("missed", f.answer.value) for f in findings(session, now)}


@pytest.mark.parametrize(
    ("schedule", "interval"),
    [
        ("0 0 * * *", timedelta(0)),
        (DAY, timedelta(0)),
        (CronDataIntervalTimetable("0 0 * * *", "UTC"), DAY),
        (
            AssetOrTimeSchedule(timetable=CronTriggerTimetable("0 0 * * *", timezone="UTC"), assets=Asset("a")),
            timedelta(0),
        ),
    ],
    ids=["cron", "delta", "interval", "asset or time"],
)
def test_a_fire_is_missed_fifteen_minutes_after_it_was_due_and_stays_one_finding(
    session, deployment, schedule, interval
):
    deployment.add(make(schedule), june(1, 12))
    run_id = fired(deployment, june(2), interval=interval)
    fired(deployment, june(3, 5), run_type="manual")
    assert said(session, june(3, 0, 14)) == {}
    [first], [later] = findings(session, june(3, 0, 15)), findings(session, june(5, 1))
    assert (first.evidence["missed"], later.evidence["missed"], later.id) == (1, 3, first.id)
    assert run_id in later.text


@pytest.mark.parametrize("schedule", ["0 0 * * *", CronDataIntervalTimetable("0 0 * * *", "UTC")])
def test_a_dag_that_never_ran_is_judged_from_when_it_was_saved(session, deployment, schedule):
    deployment.add(make(schedule), june(1, 12))
    assert (said(session, june(1, 23)), said(session, june(3, 1))) == ({}, {"missed": 2})


def test_start_and_end_dates_are_honoured(session, deployment):
    deployment.add(make("0 0 * * *", start_date=june(10), end_date=june(12)), june(1))
    assert (said(session, june(9)), said(session, june(20))) == ({}, {"missed": 3})


@pytest.mark.parametrize("schedule", [None, "@once", [Asset("a")]])
def test_a_dag_that_no_clock_starts_has_no_schedule_rule(session, deployment, schedule):
    deployment.add(make(schedule), june(1))
    [dag] = read_dags(session, ["sales"], june(9), Needs.RUNS | Needs.SCHEDULES)
    assert judge(SCHEDULE, dag, Context(june(9)), june(9)).covered == set()


def test_the_timetable_says_what_a_clock_change_does(session, deployment):
    start = pendulum.datetime(2026, 1, 1, tz="America/Chicago")
    deployment.add(make("30 2 * * *", start_date=start), datetime(2026, 3, 7, 12, tzinfo=UTC))
    # 03:30 in Chicago.
    fired(deployment, datetime(2026, 3, 8, 8, 30, tzinfo=UTC))
    assert said(session, datetime(2026, 3, 8, 23, tzinfo=UTC)) == {}
    deployment.version(make("30 1 * * *", start_date=start), datetime(2026, 10, 31, 12, tzinfo=UTC))
    assert said(session, datetime(2026, 11, 1, 23, tzinfo=UTC)) == {"missed": 1}


def test_fires_during_a_long_run_are_one_overlap_and_not_missed(session, deployment):
    deployment.add(make("@hourly", max_active_runs=1), june(1))
    fired(deployment, june(1, 1), lasting=3 * HOUR + timedelta(minutes=10))
    [during] = findings(session, june(1, 3, 30))
    assert said(session, june(1, 4, 20)) == {"overlap": "problem"}
    assert said(session, june(1, 4, 40)) == {"overlap": "problem", "missed": 1}
    fired(deployment, june(1, 4), late=timedelta(minutes=10))
    fired(deployment, june(1, 5))
    [after] = findings(session, june(1, 5, 30))
    assert (after.rule, after.id, after.evidence["fires"]) == ("schedule.overlap", during.id, 2)


def test_only_fires_since_the_last_started_run_count(session, deployment):
    deployment.add(make("@daily"), june(1))
    fired(deployment, june(2))
    fired(deployment, june(5))
    assert said(session, june(5, 12)) == {}


def test_a_dag_that_is_catching_up_has_missed_nothing(session, deployment):
    deployment.add(make("@hourly", catchup=True), june(10))
    fired(deployment, june(1), late=9 * DAY + 5 * HOUR)
    assert (said(session, june(10, 5, 30)), said(session, june(10, 6, 30))) == ({}, {"missed": 1})


def test_a_dag_that_died_with_a_long_backlog_has_missed_runs(session, deployment):
    deployment.add(make("* * * * *", catchup=True), june(1))
    fired(deployment, june(1, 1), late=12 * HOUR)
    assert said(session, june(19)) == {"missed": 500}


def test_unpausing_what_is_not_paused_excuses_nothing(session, deployment):
    deployment.add(make("@daily"), june(1, 12))
    assert said(session, june(8, 1)) == {"missed": 7}
    deployment.audit("cli_dag_unpause", june(8, 2), None, dag_id="sales")
    deployment.audit("patch_dags", june(8, 2), {"is_paused": False, "dag_id_pattern": "~", "tags": "other"})
    assert said(session, june(8, 3)) == {"missed": 7}


def test_nothing_is_missed_while_paused_or_before_the_last_unpausing(session, deployment):
    deployment.add(make("@daily"), june(1, 12), is_paused=True)
    assert said(session, june(9)) == {}
    session.execute(update(DagModel).values(is_paused=False))
    deployment.audit("patch_dag", june(9, 12), {"is_paused": False}, dag_id="sales")
    assert (said(session, june(9, 20)), said(session, june(11, 1))) == ({}, {"missed": 2})


def test_a_change_of_schedule_starts_afresh_and_another_change_does_not(session, deployment):
    deployment.add(make("@daily"), june(1, 12))
    deployment.version(make("@daily", tasks=("load", "more")), june(3, 12))
    assert said(session, june(4, 1)) == {"missed": 3}
    # Airflow overwrites a version that has no runs.
    latest = session.scalar(select(SerializedDagModel.id).order_by(SerializedDagModel.created_at.desc()))
    session.execute(update(SerializedDagModel).where(SerializedDagModel.id == latest).values(last_updated=june(4, 12)))
    assert said(session, june(5, 1)) == {"missed": 4}
    deployment.version(make("0 6 * * *"), june(5, 12))
    assert (said(session, june(6, 5)), said(session, june(6, 7))) == ({}, {"missed": 1})


def test_a_schedule_that_can_never_fire_is_not_valid(session, deployment):
    deployment.add(make("0 0 30 2 *"), june(1))
    assert said(session, june(2)) == {"invalid": "problem", "missed": "unchecked", "overlap": "unchecked"}


def test_a_timetable_that_cannot_be_loaded_is_unchecked(session, deployment):
    deployment.add(make("@daily"), june(1))
    table = SerializedDagModel.__table__
    data = session.scalar(select(table.c.data))
    data["dag"]["timetable"]["__type"] = "own.Timetable"
    session.execute(update(table).values(data=data))
    assert set(said(session, june(9)).values()) == {"unchecked"}


def test_a_minutely_schedule_that_died_a_year_ago_is_counted_only_so_far(session, deployment):
    deployment.add(make("* * * * *"), june(1) - 366 * DAY)
    fired(deployment, june(1) - 365 * DAY)
    [finding] = findings(session, june(1))
    assert (finding.evidence["missed"], "at least 500 times" in finding.text) == (500, True)


def test_runs_missed_while_the_scheduler_was_down_are_grouped_under_it_and_send_no_message(session, deployment):
    now = datetime.now(UTC)
    for dag_id in ("sales", "stock"):
        deployment.add(make("@hourly", dag_id), now - 5 * HOUR, owners="ann")
    job = {"job_type": "SchedulerJob", "state": "running", "start_date": now - DAY}
    deployment.insert(Job, **job, latest_heartbeat=now - 6 * HOUR)
    full_scan(session)
    text = as_text(reports.stored_report(session, Reader(None)), Length.EVERYTHING)
    assert "scheduler has had no heartbeat since" in text.split("\n\n")[0]
    assert "2 problems with one cause: Airflow's scheduler was down." in text
    evaluate_run(session, "sales", deployment.run("sales")[0])
    assert inbox(session, Reader("ann")) == []

    session.execute(update(Job).values(latest_heartbeat=now))
    assert findings(session, now)[0].evidence["why"] is None


def test_a_stale_dag_will_not_run_and_stays_in_the_denominator(session, deployment):
    deployment.add(make("@daily"), is_stale=True)
    deployment.run("sales", ago=DAY)
    full_scan(session)
    report = reports.stored_report(session, Reader(None))
    [problem] = [finding for finding in report.findings if finding.answer == "problem"]
    assert (problem.rule, "no longer parsed" in problem.text, report.dags.total) == ("schedule.stopped", True, 1)


def test_a_dag_that_airflow_paused_is_reported_until_a_person_takes_it_in_hand(session, deployment):
    deployment.add(make("@daily"), june(1), is_paused=True)
    deployment.audit("paused", june(2), None, dag_id="sales")
    assert said(session, june(3)) == {"stopped": "problem"}
    deployment.audit("cli_dag_pause", june(3), None, dag_id="sales")
    assert said(session, june(4)) == {}


def test_a_broken_file_is_one_finding_that_names_the_dags_its_reader_may_see(session, deployment):
    for dag_id in ("a", "b", "c"):
        deployment.add(make("@daily", dag_id), is_stale=True, relative_fileloc="three.py")
    traceback = "Traceback (most recent call last):\n  File \"/dags/three.py\", line 7, in <module>\nKeyError: 'k'\n"
    for file in ("three.py", "new.py"):
        deployment.insert(ParseImportError, bundle_name="tests", filename=file, stacktrace=traceback)
    full_scan(session)

    def problems(reader):
        return [line for line in as_text(reports.stored_report(session, reader)).splitlines() if "noticed" in line]

    three, new = problems(Reader("ann", frozenset("abc")))
    assert (
        'the file "three.py", which held the DAGs "a", "b" and "c": It does not import, with KeyError at line 7'
        in three
    )
    assert 'the file "new.py": It does not import' in new
    [narrow] = problems(Reader("bob", frozenset("b")))
    assert 'which held the DAG "b":' in narrow


def declared(deployment, **events):
    dag = make(None)
    for name, arguments in events.items():
        scheduled_event(dag, name, **arguments)
    deployment.add(dag, june(1, 12))


def by_event(deployment, name, at, **fields):
    return fired(deployment, at + timedelta(seconds=9), run_type="manual", conf={"weave_event": name}, **fields)


def test_each_declared_event_is_judged_by_its_own_runs_in_its_own_timezone(session, deployment):
    declared(
        deployment,
        often={"cron": "30 * * * *"},
        paris={"cron": "0 2 * * *", "timezone": "Europe/Paris"},
        off={"cron": "nonsense", "enabled": False},
    )
    by_event(deployment, "paris", june(2))
    for hour in range(25):
        by_event(deployment, "often", june(2, 0, 30) + hour * HOUR)

    def problems(now):
        return [(f.rule, f.evidence["event"]) for f in findings(session, now) if f.answer == "problem"]

    assert (problems(june(3, 0, 14)), problems(june(3, 0, 50))) == ([], [("schedule.missed", "paris")])


def test_of_two_events_that_are_due_together_the_second_is_an_overlap(session, deployment):
    declared(deployment, first={"cron": "0 2 * * *"}, second={"cron": "0 2 * * *"})
    by_event(deployment, "first", june(2, 2))
    assert said(session, june(2, 12)) == {"overlap": "problem", "out_of_step": "unchecked"}


def test_a_declared_event_that_comes_due_during_any_run_is_an_overlap(session, deployment):
    declared(deployment, nightly={"cron": "0 2 * * *"})
    fired(deployment, june(2, 1), lasting=2 * HOUR, run_type="manual")
    assert said(session, june(2, 12)) == {"overlap": "problem", "out_of_step": "unchecked"}


@pytest.mark.parametrize(
    "event", [{"cron": "0 0 30 2 *"}, {"cron": "61 * * * *"}, {"cron": "@daily", "timezone": "Mars"}]
)
def test_a_declared_event_that_cannot_be_read_or_cannot_fire_is_not_valid(session, deployment, event):
    declared(deployment, nightly=event)
    assert said(session, june(9))["invalid"] == "problem"


def test_a_run_that_an_event_started_belongs_to_the_events_owner(session, deployment):
    declared(deployment, nightly={"cron": "@daily", "owner": "ann"})
    run_id, _ = deployment.run("sales", "failed", user="service", conf={"weave_event": "nightly"})
    evaluate_run(session, "sales", run_id)
    assert (len(inbox(session, Reader("ann"))), inbox(session, Reader("service"))) == (1, [])
