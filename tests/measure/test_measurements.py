import json
import uuid
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

from airflow.models.taskinstance import TaskInstance
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from sqlalchemy import select, update

from tests.support.deployment import full_scan, read_dags
from weave_airflow.db import tables
from weave_airflow.findings import reports
from weave_airflow.findings.inbox import inbox
from weave_airflow.findings.reports import Reader
from weave_airflow.model.measurement import ColumnCount, Columns, Counts, Measurement, Sketch, Spread, TableState
from weave_airflow.model.tables import Table, TaskTables
from weave_airflow.scan.run_end import evaluate_run

SALES = Table("postgres://localhost:5432", "dw", "public", "sales")
START = datetime(2026, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)


def state(rows, minute=0, **fields):
    counts = Counts(rows, Columns.of([ColumnCount("amt", "numeric", 0, decimal=True)]))
    at = START + timedelta(minutes=minute)
    return TableState(
        SALES.id, SALES.label, at, at, counts, Spread(rows, {"amt": Sketch(rows, (1.0,), (0, rows))}), **fields
    )


def run_with(deployment, measurement, **fields):
    run_id, _ = deployment.run("sales", **fields)
    deployment.measured("sales", run_id, "load", measurement)
    return run_id


def runs(session):
    return read_dags(session, ["sales"], datetime.now(UTC))[0].runs


def test_a_measurement_comes_back_whole_and_its_time_is_left_out_of_the_runs(session, deployment):
    deployment.dag("sales")
    measurement = Measurement((state(7, before=Spread(0)),), seconds=4)
    run_with(deployment, measurement)
    for _ in range(2):
        [run] = runs(session)
        assert (run.measurements, run.task_seconds) == ({"load": measurement}, {"load": 6})


def test_a_tables_columns_are_stored_as_arrays_and_come_back_in_order(session, deployment):
    deployment.dag("sales")
    columns = [ColumnCount('say "é", [1]', "text", 3, decimal=False), ColumnCount("amt", "numeric", 5, decimal=True)]
    run_with(deployment, Measurement((replace(state(7), counts=Counts(7, Columns.of(columns))),)))
    assert list(runs(session)[0].measurements["load"].tables[0].counts.columns) == columns
    [stored] = json.loads(session.scalar(select(tables.measurement.c.counts)))["tables"]
    layout, nulls = stored["counts"]["columns"]
    assert (json.loads(layout), nulls) == ([['say "é", [1]', "amt"], ["text", "numeric"], [False, True]], [3, 5])


def test_earlier_sketches_are_read_only_for_a_table_that_has_no_version_of_its_own_to_compare(session, deployment):
    def sketched():
        return [run.measurements["load"].tables[0].after is not None for run in runs(session)]

    deployment.dag("sales")
    whole = Measurement((state(7, before=Spread(7)),))
    for days in (5, 4):
        run_with(deployment, whole, ago=days * DAY)
    assert sketched() == [True, False]
    run_with(deployment, whole, ago=3 * DAY, run_type="backfill")
    assert sketched() == [False, True, False]
    run_with(deployment, Measurement((state(7, before=Spread(0)),)), ago=2 * DAY)
    assert sketched() == [True] * 4


def test_a_cleared_task_counts_once_and_only_if_it_measured_again(session, deployment):
    deployment.dag("sales")
    run_id = run_with(deployment, Measurement((state(7),)))
    assert runs(session)[0].measurements
    session.execute(update(TaskInstance).values(id=uuid.uuid4()))
    assert runs(session)[0].measurements == {}
    deployment.measured("sales", run_id, "load", Measurement((state(9),)))
    assert [table.counts.rows for table in runs(session)[0].measurements["load"].tables] == [9]


def test_mapped_instances_give_the_table_as_the_first_found_it_and_the_last_left_it(session, deployment):
    deployment.dag("sales")
    run_id, _ = deployment.run("sales", tasks=[("load", "success", 5)] * 2)
    for index, (rows, minute, before) in enumerate([(30, 2, 20), (20, 1, 10)]):
        measurement = Measurement((state(rows, minute, before=Spread(before)),), seconds=1)
        deployment.measured("sales", run_id, "load", measurement, index)
    [run] = runs(session)
    [table] = run.measurements["load"].tables
    assert (table.counts.rows, table.before.rows, run.task_seconds["load"]) == (30, 10, 8)


def test_a_measurement_that_cannot_be_read_is_a_gap(session, deployment):
    deployment.dag("sales")
    run_with(deployment, "not JSON")
    assert "could not be read" in runs(session)[0].measurements["load"].incomplete_reason


def test_a_table_that_becomes_restricted_is_forgotten(session, deployment):
    deployment.dag("sales")
    run_with(deployment, Measurement((state(7),)), ago=DAY)
    run_with(
        deployment,
        Measurement((TableState(SALES.id, SALES.label, START, incomplete_reason="is restricted", restricted=True),)),
    )
    runs(session)
    assert "amt" not in str(session.execute(select(tables.measurement)).all())


def test_a_table_is_not_judged_from_the_moment_that_the_setting_names_it(session, deployment, configure):
    deployment.dag("sales")
    run_with(deployment, Measurement((state(7),)))
    configure(restricted_tables="SAL*")
    [table] = runs(session)[0].measurements["load"].tables
    assert (table.restricted, table.counts, table.after) == (True, None, None)


def sql_dag(deployment, dag_id, **statements):
    with DAG(dag_id) as dag:
        for task_id, text in statements.items():
            if text is None:
                PythonOperator(task_id=task_id, python_callable=print)
            else:
                SQLExecuteQueryOperator(task_id=task_id, conn_id="wh", sql=text)
    deployment.add(dag, owners="ann")


def test_findings_list_the_readers_downstream_that_their_reader_may_see(session, deployment, monkeypatch, configure):
    configure(connections="none")
    monkeypatch.setenv("AIRFLOW_CONN_WH", "postgres://localhost/dw")
    sql_dag(deployment, "sales", load="INSERT INTO sales TABLE feed")
    sql_dag(deployment, "board", pack="TABLE sales", other="TABLE feed")
    sql_dag(deployment, "payroll", bonus="TABLE sales")
    full_scan(session)
    for day in range(4, 0, -1):
        run_with(deployment, Measurement((state(1000),)), ago=day * DAY)
    evaluate_run(session, "sales", run_with(deployment, Measurement((state(10),))))
    narrow = Reader("ann", frozenset({"sales", "board"}))
    [letter] = inbox(session, narrow)
    assert [(f.rule, f.evidence["downstream"]) for f in letter.findings] == [
        ("data.rows", [{"dag_id": "board", "task_id": "pack"}])
    ]

    evaluate_run(session, "sales", deployment.run("sales", "failed")[0])
    for reader, expected in ((narrow, ["board"]), (Reader(None), ["board", "payroll"])):
        [failure] = [f for f in reports.stored_report(session, reader, "sales").findings if f.answer == "problem"]
        assert [each["dag_id"] for each in failure.evidence["downstream"]] == expected


def test_tables_seen_in_a_python_task_give_an_unticked_suggestion_until_it_stops_using_them(
    session, deployment, monkeypatch, configure
):
    configure(connections="none")
    monkeypatch.setenv("AIRFLOW_CONN_WH", "postgres://localhost/dw")
    sql_dag(deployment, "sales", load=None, report="TRUNCATE r; INSERT INTO r TABLE sales")

    def suggestions():
        full_scan(session)
        found = reports.stored_report(session, Reader(None)).findings
        return [f.evidence for f in found if f.rule == "order.missing" and f.answer == "problem"]

    assert suggestions() == []
    seen = TaskTables(reads=frozenset({replace(SALES, name="feed")}), replaces=frozenset({SALES}))
    run_with(deployment, Measurement(observed=seen), ago=DAY)
    assert suggestions() == [
        {
            "writer": "load",
            "reader": "report",
            "table": "public.sales",
            "ticked": False,
            "observed": True,
            "unticked": ANY,
        }
    ]
    deployment.run("sales")
    assert suggestions() == []
