import random
import statistics
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.values import NOW, dag_with, failed, run, said
from weave_airflow.model.snapshot import Ending


def test_a_failure_gives_its_date_and_since_when():
    [finding] = said("runs.failed", dag_with(10, failed(), failed(), failed("load", "tidy")))
    assert finding.text == (
        'Its last run failed on 2026-12-25 08:30 UTC, at the tasks "load" and "tidy". '
        "That makes 3 in a row, since 2026-12-23 08:30 UTC."
    )


def test_a_streak_longer_than_twenty_runs_says_at_least():
    [finding] = said("runs.failed", dag_with(*[failed()] * 48, every=timedelta(hours=1)))
    assert finding.evidence["streak"] == 20
    assert "at least 20 in a row" in finding.text


def test_a_run_that_timed_out_has_failed_though_no_task_did():
    [finding] = said("runs.failed", dag_with(10, run(Ending.FAILED)))
    assert "no task failed" in finding.text


def test_a_run_finding_keeps_its_id_between_scans_and_the_next_run_has_its_own():
    dag = dag_with(failed())
    first, later = said("runs.failed", dag)[0], said("runs.failed", dag, NOW + timedelta(hours=5))[0]
    tomorrow = NOW + timedelta(days=1)
    assert first.id == later.id
    assert first.id != said("runs.failed", dag_with(failed(), failed(), last=tomorrow), tomorrow)[0].id


def test_runs_older_than_thirty_days_are_in_no_baseline():
    [finding] = said("runs.slow", dag_with(10, 10, 10, 10, 99, every=timedelta(days=9)))
    assert (finding.answer, finding.evidence["runs"]) == ("unchecked", 3)


def test_task_times_are_added_up_and_the_task_that_slowed_most_is_named():
    usual, slow = run(seconds={"big": 100.0, "small": 2.0}), run(seconds={"big": 105.0, "small": 40.0})
    [finding] = said("runs.slow", dag_with(usual, usual, usual, usual, slow))
    assert (finding.evidence["seconds"], finding.evidence["slowest_task"]) == (145, "small")
    assert '"small" slowed most, from 2.0 s to 40.0 s' in finding.text


def test_a_month_end_as_slow_as_earlier_month_ends_has_low_confidence():
    last = datetime(2026, 11, 30, 8, tzinfo=UTC)
    days = [last - timedelta(days=age) for age in range(94, 0, -1)]
    history = [900 if (day + timedelta(days=1)).day == 1 else 100 for day in days]

    def confidence(latest):
        return [f.confidence for f in said("runs.slow", dag_with(*history, latest, last=last), last)]

    assert (confidence(900), confidence(3000)) == (["low"], ["high"])


def test_a_weekday_that_is_always_slow_has_low_confidence():
    [finding] = said("runs.slow", dag_with(*[*[100] * 6, 900] * 4))
    assert finding.confidence == "low"
    assert "on that weekday" in finding.text


@given(st.lists(st.integers(1, 500), min_size=5, max_size=20))
def test_whatever_the_spec_calls_slow_is_reported_and_nothing_else_at_low_confidence(times):
    *before, latest = times
    mean = statistics.mean(before)
    margin = latest - mean - max(2 * statistics.stdev(before), 0.05 * mean, 1)
    findings = said("runs.slow", dag_with(*times))
    if margin > 1e-6:
        assert [f.answer for f in findings] == ["problem"]
    elif margin < -1e-6:
        assert all(f.confidence == "high" and f.evidence["runs"] < len(before) for f in findings)


@pytest.mark.parametrize("earlier", [4, 19])
def test_healthy_noise_rarely_gives_high_confidence(earlier):
    dice = random.Random(earlier)
    dags = (dag_with(*[dice.gauss(100, 10) for _ in range(earlier + 1)]) for _ in range(2000))
    confidences = [f.confidence for dag in dags for f in said("runs.slow", dag)]
    assert confidences.count("low") > 40
    assert confidences.count("high") <= 10


def test_a_slow_run_comes_with_its_history_and_the_range_that_would_have_passed():
    [finding] = said("runs.slow", dag_with(8, 12, 8, 12, 10, 60))
    assert [point["value"] for point in finding.evidence["history"]] == [8, 12, 8, 12, 10, 60]
    assert finding.evidence["usual"] == [6, 14]
