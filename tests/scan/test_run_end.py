from datetime import UTC, datetime, timedelta

import pytest
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel
from airflow.utils.types import DagRunTriggeredByType
from sqlalchemy import delete, select, update

from weave_airflow.db import tables
from weave_airflow.findings import reports
from weave_airflow.findings.inbox import inbox
from weave_airflow.findings.reports import NotFoundError, Reader
from weave_airflow.findings.store import messages, read_state
from weave_airflow.findings.store.messages import Message, MessageKind
from weave_airflow.model.keys import handshake_key
from weave_airflow.scan.deployment import publish as publish_scan
from weave_airflow.scan.protocol import Publication
from weave_airflow.scan.run_end import catch_up, evaluate_run


def told(session):
    return sorted(map(tuple, session.execute(select(tables.message.c.user_name, tables.message.c.run_id))))


def problem_ids(session):
    return [f.id for f in reports.stored_report(session, Reader(None)).findings if f.answer == "problem"]


@pytest.mark.parametrize(
    ("owners", "fields", "fallback", "people"),
    [
        ("ann, bob", {"user": "cy"}, "dee", ["cy"]),
        ("ann, airflow, bob", {}, "dee", ["ann", "bob"]),
        ("airflow", {}, "dee, eve", ["dee", "eve"]),
        ("airflow", {}, "", ["airflow"]),
        ("ann", {"user": "dag_test", "triggered_by": DagRunTriggeredByType.TEST}, "", ["ann"]),
    ],
)
def test_a_run_belongs_to_who_triggered_it_then_its_owners_then_the_fallback(
    session, deployment, configure, owners, fields, fallback, people
):
    configure(fallback_users=fallback)
    deployment.dag("sales", owners=owners)
    run_id = deployment.end_run("sales", "failed", **fields)
    assert told(session) == [(person, run_id) for person in people]


def test_a_run_is_evaluated_once(session, deployment):
    deployment.dag("sales")
    run_id = deployment.end_run("sales", "failed", user="ann")
    evaluate_run(session, "sales", run_id)
    catch_up(session)
    assert told(session) == [("ann", run_id)]


def test_a_cleared_run_that_fails_again_is_news(session, deployment):
    deployment.dag("sales")
    run_id = deployment.end_run("sales", "failed", user="ann")
    reports.set_read(session, Reader("ann"), problem_ids(session), read=True)
    session.execute(update(DagRun).values(end_date=datetime.now(UTC)))
    evaluate_run(session, "sales", run_id)
    assert len(inbox(session, Reader("ann"))) == 1
    assert told(session) == [("ann", run_id)] * 2


def test_a_dag_that_fails_every_night_is_mentioned_every_night_read_or_not(session, deployment):
    deployment.dag("sales")
    first = deployment.end_run("sales", "failed", user="ann")
    reports.set_read(session, Reader("ann"), problem_ids(session), read=True)
    second = deployment.end_run("sales", "failed", user="ann")
    assert told(session) == sorted([("ann", first), ("ann", second)])
    assert [letter.message.run_id for letter in inbox(session, Reader("ann"))] == [second]


def test_an_unread_problem_is_mentioned_at_each_runs_end_and_a_read_one_is_not(session, deployment):
    deployment.dag("sales")
    for day in range(1, 5):
        deployment.run("sales", ago=timedelta(days=day))
    slow = deployment.end_run("sales", user="ann", tasks=[("load", "success", 99)])
    again = deployment.end_run("sales", user="ann", run_type="backfill")
    reports.set_read(session, Reader("ann"), problem_ids(session), read=True)
    deployment.end_run("sales", user="ann", run_type="backfill")
    other = deployment.end_run("sales", user="bob", run_type="backfill")
    assert set(told(session)) == {("ann", slow), ("ann", again), ("bob", other)}


def test_being_told_marks_nothing_read(session, deployment):
    deployment.dag("sales")
    deployment.end_run("sales", "failed", user="ann")
    [letter] = inbox(session, Reader("ann"))
    messages.dismiss(session, "bob", [letter.message.id])
    assert inbox(session, Reader("ann")) == [letter]
    messages.dismiss(session, "ann", [letter.message.id])
    assert inbox(session, Reader("ann")) == []
    assert letter.findings[0] in reports.digest(session, Reader("ann")).findings


def test_nothing_is_sent_for_unchecked_findings_macro_calls_stopped_or_unended_runs(session, deployment):
    deployment.dag("sales")
    deployment.end_run("sales", user="ann")
    failure = deployment.end_run("sales", "failed", user="bob")
    deployment.end_run("sales", "failed", user="ann", conf={"weave_macro": True})
    deployment.end_run("sales", "running", user="ann", end_date=None)
    evaluate_run(session, "sales", "no such run")
    stopped, end = deployment.run("sales", "failed", user="ann")
    deployment.audit("patch_dag_run", end, {"state": "failed"}, dag_id="sales", run_id=stopped)
    evaluate_run(session, "sales", stopped)
    catch_up(session)
    assert told(session) == [("bob", failure)]


@pytest.mark.parametrize(("least", "sent"), [("low", 1), ("HIGH", 0)])
def test_min_confidence_keeps_low_confidence_problems_out_of_messages(session, deployment, configure, least, sent):
    configure(min_confidence=least)
    deployment.dag("sales")
    for day, seconds in enumerate([90, 110, 90, 110], 1):
        deployment.run("sales", ago=timedelta(days=day), tasks=[("load", "success", seconds)])
    deployment.end_run("sales", user="ann", tasks=[("load", "success", 124)])
    assert (len(told(session)), reports.stored_report(session, Reader(None)).folded) == (sent, 1 - sent)


def test_catching_up_tells_of_a_lost_callback_but_not_of_runs_from_before_weave(session, deployment):
    deployment.dag("sales")
    deployment.dag("old")
    deployment.run("old", "failed", user="ann", ago=timedelta(days=1))
    run_id, _ = deployment.run("sales", "failed", user="ann", tasks=[("load", "skipped", None)])
    catch_up(session)
    assert told(session) == [("ann", run_id)]


def test_catching_up_tells_each_person_once_even_if_the_last_run_was_stopped(session, deployment):
    deployment.dag("sales")
    _, ann, bob = (deployment.run("sales", "failed", user=user)[0] for user in ("ann", "ann", "bob"))
    stopped, end = deployment.run("sales", "failed", user="cy")
    deployment.audit("patch_dag_run", end, {"state": "failed"}, dag_id="sales", run_id=stopped)
    catch_up(session)
    assert told(session) == [("ann", ann), ("bob", bob)]


def test_a_run_that_ended_by_a_clock_ahead_of_the_servers_is_told_of(session, deployment):
    deployment.dag("sales")
    run_id = deployment.end_run("sales", "failed", user="ann", ago=timedelta(seconds=-30))
    assert told(session) == [("ann", run_id)]


def test_read_messages_do_not_crowd_out_an_unread_one(session, deployment):
    deployment.dag("sales")
    deployment.end_run("sales", "failed", user="ann")
    now = datetime.now(UTC)
    messages.leave(session, [Message("ann", MessageKind.RUN_END, now, "sales", "r", ("read",))] * 60)
    read_state.mark(session, "ann", ["read"], now)
    assert len(inbox(session, Reader("ann"))) == 1


def test_a_message_about_a_dag_that_its_person_may_not_read_is_not_shown(session, deployment):
    deployment.dag("sales", owners="ann")
    deployment.end_run("sales", "failed")
    blind = Reader("ann", frozenset())
    assert (len(inbox(session, Reader("ann"))), inbox(session, blind)) == (1, [])
    with pytest.raises(NotFoundError, match="No finding has the id"):
        reports.set_read(session, blind, problem_ids(session), read=True)


def test_a_scan_resolves_the_findings_of_a_deleted_dag_and_empties_abandoned_xcom(session, deployment):
    deployment.dag("sales")
    deployment.dag("weave")
    deployment.end_run("sales", "failed")
    for state, fields in (("failed", {}), ("running", {"end_date": None})):
        run_id, _ = deployment.run("weave", state, **fields)
        for key in ("weave_findings", handshake_key("task", "nonce")):
            deployment.xcom("weave", run_id, "load", key, state)
    session.execute(delete(DagModel).where(DagModel.dag_id == "sales"))
    publish_scan(session, Publication(datetime.now(UTC), ()))
    assert None not in set(session.scalars(select(tables.finding.c.resolved_at)))
    assert list(session.scalars(select(XComModel.value))) == ["running", "running"]
