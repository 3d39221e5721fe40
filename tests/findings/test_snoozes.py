from datetime import UTC, datetime, timedelta

import pytest

from weave_airflow.checks.engine import not_judged
from weave_airflow.checks.runs import RUNS
from weave_airflow.findings import reports
from weave_airflow.findings.inbox import inbox
from weave_airflow.findings.report.text import as_text
from weave_airflow.findings.reports import Reader, RefusedError
from weave_airflow.findings.snoozing import set_snooze
from weave_airflow.findings.store import findings
from weave_airflow.model.finding import Answer, Finding, Outcome, Snooze
from weave_airflow.model.verdict import About

ANN, BOB = Reader("ann"), Reader("bob")


def end_run(deployment, state="failed", task="load"):
    deployment.end_run("sales", state, user="bob", tasks=[(task, state, 10)])


def problems(session):
    return [finding for finding in reports.stored_report(session, BOB).findings if finding.answer == "problem"]


def snooze(session, finding, editable=("sales",), lasting=timedelta(days=7)):
    set_snooze(session, ANN, editable, [finding.id], Snooze("ann", "Vendor outage", datetime.now(UTC) + lasting))


@pytest.fixture
def failure(session, deployment):
    deployment.dag("sales")
    end_run(deployment)
    [failure] = problems(session)
    return failure


def test_a_snoozed_problem_stays_listed_and_counted_for_everyone_and_leaves_their_messages(session, failure):
    assert len(inbox(session, BOB)) == 1
    snooze(session, failure)
    report = reports.stored_report(session, BOB)
    assert (report.problems, problems(session)[0].snooze.reason) == (1, "Vendor outage")
    assert "Snoozed by ann until" in as_text(report)
    assert inbox(session, BOB) == []
    set_snooze(session, BOB, ["sales"], [failure.id], None)
    assert problems(session)[0].snooze is None


def test_a_snooze_lasts_across_runs_and_a_failed_scan(session, deployment, failure):
    snooze(session, failure)
    findings.publish(session, [not_judged(RUNS, "sales", ["load"], datetime.now(UTC), "its scan failed")])
    end_run(deployment)
    [again] = problems(session)
    assert again.id != failure.id
    assert again.snooze.by == "ann"


def test_a_problem_returns_when_its_snooze_expires(session, failure):
    snooze(session, failure, lasting=timedelta(0))
    assert problems(session)[0].snooze is None


def test_a_problem_returns_when_it_changes(session, deployment, failure):
    snooze(session, failure)
    end_run(deployment, task="tidy")
    assert problems(session)[0].snooze is None


def test_a_problem_that_cleared_is_not_snoozed_when_it_comes_back(session, deployment, failure):
    snooze(session, failure)
    end_run(deployment, "success")
    end_run(deployment)
    assert problems(session)[0].snooze is None


def test_only_an_editor_snoozes_and_only_a_problem(session, failure):
    with pytest.raises(RefusedError, match="may edit"):
        snooze(session, failure, editable=())
    with pytest.raises(RefusedError, match="Only a problem"):
        snooze(session, reports.stored_report(session, BOB).findings[-1])
    assert problems(session)[0].snooze is None


def test_snoozing_a_broken_file_covers_each_of_its_dags_that_the_user_may_edit(session, deployment):
    for dag_id in "abc":
        deployment.dag(dag_id)
        found = Finding(dag_id * 16, Answer.PROBLEM, "config.import", dag_id, None, "Bad.", about=About(file="f.py"))
        subject = frozenset([""])
        findings.publish(session, [Outcome(dag_id, "configuration", datetime.now(UTC), (), subject, subject, (found,))])
    [broken] = problems(session)
    snooze(session, broken, editable=["a", "b"])
    snoozed = [reports.stored_report(session, BOB, dag_id).findings[0].snooze is not None for dag_id in "abc"]
    assert snoozed == [True, True, False]
