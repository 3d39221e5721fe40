import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.checks.cases.data import GOOD, GROWING, SHIFTED, TUESDAY, history, spread, wrote
from tests.support.exact import exact_psi
from tests.support.values import NOW, dag_with, run
from weave_airflow.checks.baseline import Expectation, Point, expect
from weave_airflow.checks.data import DATA
from weave_airflow.checks.engine import judge
from weave_airflow.model.measurement import Measurement, Spread
from weave_airflow.model.snapshot import Context, Ending, Task


def said(rule, *runs, last=NOW, every=timedelta(days=1)):
    dag = history(*runs, last=last, every=every)
    family = replace(DATA, rules=tuple(each for each in DATA.rules if each.id == rule))
    return list(judge(family, dag, Context(last), last).findings)


def answers(rule, *runs, **when):
    return [f.confidence.value if f.answer == "problem" else f.text for f in said(rule, *runs, **when)]


@pytest.mark.parametrize("quiet", [(6, 0), (4, 5)])
def test_a_weekend_that_falls_a_day_early_or_late_is_a_weekend_too(quiet):
    earlier = [100 if (TUESDAY - timedelta(days=age)).weekday() in quiet else 1000 for age in range(19, 0, -1)]
    assert answers("data.rows", *earlier, 100, last=TUESDAY) == ["high"]


def test_running_an_old_day_again_is_not_a_table_that_stopped_growing():
    dag = dag_with(*map(wrote, [*GROWING, GROWING[-1]]))
    runs = (replace(dag.runs[0], due_at=NOW - timedelta(days=7)), *dag.runs[1:])
    findings = judge(DATA, replace(dag, tasks=(Task("load", writes_data=True),), runs=runs), Context(NOW), NOW).findings
    assert [f.answer for f in findings if f.rule == "data.rows"] == ["unchecked"]


def test_a_table_that_a_task_has_stopped_writing_is_unchecked():
    both = wrote(9)
    [sales] = both["measurements"]["load"].tables
    both["measurements"] = {"load": Measurement((sales, replace(sales, id="other", label="orders")))}
    [reason] = answers("data.rows", *[both] * 4, 9)
    assert 'it wrote "orders" the run before' in reason


def test_a_month_end_like_earlier_month_ends_has_low_confidence():
    last = datetime(2026, 11, 30, 8, tzinfo=UTC)
    earlier = [9000 if (last - timedelta(days=age - 1)).day == 1 else 1000 for age in range(94, 0, -1)]
    assert answers("data.rows", *earlier, 9000, last=last) == ["low"]
    assert answers("data.rows", *earlier[-20:], 9000, last=last) == ["high"]


def test_passing_a_steady_table_at_a_glance_changes_no_finding(monkeypatch):
    dice, cases = random.Random(7), []
    for _ in range(300):
        size, noise = dice.choice([0, 3, 30, 1000]), dice.choice([0, 0.01, 0.03])
        earlier = [round(size * dice.gauss(1, noise)) for _ in range(dice.randint(4, 30))]
        for _ in range(dice.choice([0, 0, 1, 8])):
            earlier[dice.randrange(len(earlier))] = round(size * dice.choice([0.9, 1.1]))
        cases.append([*earlier, round(size * dice.uniform(0.88, 1.12))])
    quickly = [said("data.rows", *case) for case in cases]
    assert 50 < sum(map(bool, quickly)) < 250
    monkeypatch.setattr("weave_airflow.checks.data.rows._extremes", lambda points: (0, 10**9))
    assert [said("data.rows", *case) for case in cases] == quickly


@pytest.mark.parametrize("rule", ["data.rows", "data.empty_values"])
def test_three_previous_runs_are_too_few_and_it_says_three(rule):
    others = [wrote(9, backfill=True), wrote(9, ending=Ending.STOPPED), run()]
    [reason] = answers(rule, 1000, *others, 1000, 1000, 5)
    assert "3 finished runs" in reason


def test_empty_values_name_their_column_and_a_new_column_is_unchecked():
    assert said("data.empty_values", 9, 9, 9, 9, wrote(1000, 900))[0].evidence["column"] == "amt"
    assert '"other"' in answers("data.empty_values", 9, 9, 9, 9, wrote(9, column="other"))[0]


def test_a_shifted_column_has_a_finite_score():
    [finding] = said("data.spread", wrote(1000, before=spread(GOOD), after=spread(SHIFTED)))
    exact = exact_psi(np.array(GOOD), np.array(SHIFTED[:-2]))
    assert (finding.confidence, finding.evidence["column"]) == ("high", "amt")
    assert finding.evidence["score"] == pytest.approx(exact, abs=0.25)


def test_a_table_too_small_to_hide_its_rows_is_unchecked_and_one_of_fifty_is_judged():
    def tripled(rows):
        values = [1000 + 7.3 * row for row in range(rows)]
        return answers("data.spread", wrote(rows, before=spread(values), after=spread([3 * v for v in values])))

    assert "under 50 values" in tripled(49)[0]
    assert tripled(50) == ["high"]


def test_fifty_rows_from_one_distribution_are_nothing_or_low():
    dice = random.Random(50)

    def sample():
        return spread([dice.gauss(0, 1) for _ in range(50)])

    found = [a for _ in range(300) for a in answers("data.spread", wrote(50, before=sample(), after=sample()))]
    assert "low" in found
    assert found.count("high") <= 1


@pytest.mark.parametrize(("now", "expected"), [(GOOD, []), (SHIFTED, ["high"])])
@pytest.mark.parametrize("seen", [Spread(0), None], ids=["found empty", "not looked at"])
def test_an_empty_version_is_passed_over_for_the_last_that_held_rows(now, expected, seen):
    good, crashed = wrote(1000, after=spread(GOOD)), run(Ending.FAILED, failed_tasks=("load",))
    assert answers("data.spread", good, wrote(0), crashed, wrote(1000, before=seen, after=spread(now))) == expected


def test_the_row_limit_is_on_spread_alone():
    huge = wrote(6_000_000, after=Spread(6_000_000, incomplete_reason="held more than 5,000,000 rows"))
    assert answers("data.rows", 1000, 1000, 1000, 1000, huge) == ["high"]


def test_a_column_that_went_or_changed_type_is_named():
    assert answers("data.columns", 9, 9) == []
    assert "no earlier version" in answers("data.columns", 9)[0]
    [gone], [changed] = said("data.columns", 9, wrote(9, column="x")), said("data.columns", 9, wrote(9, kind="text"))
    assert (gone.evidence["column"], gone.evidence["now"], changed.evidence["now"]) == ("amt", None, "text")


def healthy(kind, dice, days):
    total = 0
    for day in days:
        size = round(dice.gauss(1, 0.1) * (100 if "weekly" in kind and day.weekday() >= 5 else 1000))
        total += size
        yield total if "growing" in kind else size


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["noisy", "weekly", "growing", "growing weekly"])
def test_healthy_tables_give_high_confidence_in_at_most_one_run_of_two_hundred(kind):
    dice, high, judged = random.Random(kind), 0, 0
    for _ in range(50):
        start = NOW - timedelta(days=dice.randrange(365))
        days = [start + timedelta(days=number) for number in range(44)]
        runs = [wrote(rows, round(rows * dice.gauss(0.1, 0.01))) for rows in healthy(kind, dice, days)]
        for upto in range(5, len(days) + 1):
            found = [
                a
                for rule in ("data.rows", "data.empty_values")
                for a in answers(rule, *runs[:upto], last=days[upto - 1])
            ]
            high, judged = high + ("high" in found), judged + 1
    print(f"{kind}: {high} of {judged} runs")
    assert high <= 0.005 * judged


@pytest.mark.parametrize(("factor", "least"), [(0.5, 0.90), (2, 0.99)])
def test_with_nineteen_noisy_runs_halvings_and_doublings_have_high_confidence(factor, least):
    dice, trials = random.Random(19), 1000
    caught = 0
    for _ in range(trials):
        *before, latest = healthy("noisy", dice, [NOW] * 20)
        caught += answers(
            "data.rows", *before, round(latest * factor), last=NOW - timedelta(days=dice.randrange(365))
        ) == ["high"]
    print(f"x{factor}: {caught} of {trials}")
    assert caught >= least * trials


@pytest.mark.parametrize("steady", [0.07, 0.1, 1 / 3, 1000])
def test_a_series_that_never_moved_has_no_season(steady):
    earlier = [Point(TUESDAY - timedelta(days=age), steady) for age in range(1, 20)]
    assert expect(Point(TUESDAY, 2 * steady), earlier, earlier) == Expectation(pytest.approx(steady), None)
