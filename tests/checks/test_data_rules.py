import math
import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.support.exact import exact_psi, exact_sketch, finite
from tests.support.values import NOW, dag_with, run
from weave_airflow.checks.baseline import Expectation, Point, expect
from weave_airflow.checks.data import DATA
from weave_airflow.checks.engine import judge
from weave_airflow.model.measurement import ColumnCount, Counts, Measurement, Spread, TableState
from weave_airflow.model.snapshot import Context, Ending, Task

TUESDAY, SATURDAY = datetime(2026, 12, 22, 8, tzinfo=UTC), datetime(2026, 12, 19, 8, tzinfo=UTC)


def spread(values, **fields):
    return Spread(len(values), {"amt": exact_sketch(values)} if len(finite(values)) else {}, **fields)


def wrote(rows, nulls=0, kind="numeric", before=None, after=None, column="amt", **fields):
    counts = Counts(rows, (ColumnCount(column, kind, nulls, decimal=kind == "numeric"),))
    state = TableState("id", "public.sales", NOW, counts=counts, before=before, after=after or Spread(rows))
    return run(measurements={"load": Measurement((state,))}, **fields)


def said(rule, *runs, last=NOW, every=timedelta(days=1)):
    dag = dag_with(*(wrote(each) if isinstance(each, int) else each for each in runs), last=last, every=every)
    dag = replace(dag, tasks=(Task("load", writes_data=True), Task("tidy")))
    family = replace(DATA, rules=tuple(each for each in DATA.rules if each.id == rule))
    return list(judge(family, dag, Context(last), last).findings)


def answers(rule, *runs, **when):
    return [f.confidence.value if f.answer == "problem" else f.text for f in said(rule, *runs, **when)]


def weekly(last, days=19):
    return [100 if (last - timedelta(days=age)).weekday() >= 5 else 1000 for age in range(days, 0, -1)]


GROWING = [sum(random.Random(day).randint(900, 1100) for day in range(days)) for days in range(1, 20)]


@pytest.mark.parametrize(
    ("counts", "last", "expected"),
    [
        pytest.param([1000] * 4 + [1050], NOW, ["high"], id="5% over"),
        pytest.param([1000] * 4 + [951], NOW, [], id="under 5%"),
        pytest.param([900, 1100, 900, 1100, 1230], NOW, [], id="within two deviations"),
        pytest.param([900, 1100, 900, 1100, 760], NOW, ["low"], id="past two deviations"),
        pytest.param([3, 3, 3, 3, 4], NOW, ["low"], id="one row more"),
        pytest.param([400, 1600, 900, 1100, 0], NOW, ["high"], id="came out empty"),
        pytest.param([*[1000] * 18, 50000, 0], NOW, ["high"], id="empty after a spike"),
        pytest.param([*[1000] * 18, 50000, 400], NOW, ["high"], id="halved after a spike"),
        pytest.param([*[1000] * 18, 50000, 1000], NOW, [], id="back to usual after a spike"),
        pytest.param([*weekly(TUESDAY), 0], TUESDAY, ["high"], id="nothing on a Tuesday"),
        pytest.param([*weekly(TUESDAY), 100], TUESDAY, ["high"], id="a weekend's volume on a Tuesday"),
        pytest.param([*weekly(SATURDAY), 100], SATURDAY, [], id="a weekend's volume on a Saturday"),
        pytest.param([*weekly(SATURDAY, 5), 100], SATURDAY, ["low"], id="the first Saturday"),
        pytest.param([*GROWING, GROWING[-1]], NOW, ["high"], id="stopped growing"),
        pytest.param([*GROWING[:4], GROWING[3]], NOW, ["high"], id="stopped growing after four runs"),
        pytest.param([*GROWING, GROWING[-1] - 500], NOW, ["high"], id="a growing table shrank"),
        pytest.param([*GROWING, GROWING[-1] + 1000], NOW, [], id="growing as usual"),
    ],
)
def test_rows(counts, last, expected):
    assert answers("data.rows", *counts, last=last) == expected


@pytest.mark.parametrize("quiet", [(6, 0), (4, 5)])
def test_a_weekend_that_falls_a_day_early_or_late_is_a_weekend_too(quiet):
    history = [100 if (TUESDAY - timedelta(days=age)).weekday() in quiet else 1000 for age in range(19, 0, -1)]
    assert answers("data.rows", *history, 100, last=TUESDAY) == ["high"]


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
    history = [9000 if (last - timedelta(days=age - 1)).day == 1 else 1000 for age in range(94, 0, -1)]
    assert answers("data.rows", *history, 9000, last=last) == ["low"]
    assert answers("data.rows", *history[-20:], 9000, last=last) == ["high"]


@pytest.mark.parametrize("rule", ["data.rows", "data.empty_values"])
def test_three_previous_runs_are_too_few_and_it_says_three(rule):
    others = [wrote(9, backfill=True), wrote(9, ending=Ending.STOPPED), run()]
    [reason] = answers(rule, 1000, *others, 1000, 1000, 5)
    assert "3 finished runs" in reason


@pytest.mark.parametrize("rule", [rule.id for rule in DATA.rules])
@pytest.mark.parametrize(
    ("latest", "reason"),
    [
        (run(Ending.FAILED, failed_tasks=("load",)), "it failed in the last run"),
        (run(), "no counts were recorded"),
        (run(seconds={"tidy": 1.0}), "it did not run"),
        (
            run(measurements={"load": Measurement((TableState("id", "t", NOW, incomplete_reason="was locked"),))}),
            '"t" was locked',
        ),
        (run(measurements={"load": Measurement(incomplete_reason="it calls a function")}), "it calls a function"),
    ],
)
def test_what_was_not_measured_is_unchecked(rule, latest, reason):
    [finding] = said(rule, 1000, 1000, 1000, 1000, latest)
    assert (finding.answer, reason in finding.text) == ("unchecked", True)


@pytest.mark.parametrize(
    ("nulls", "rows", "expected"),
    [
        ([100] * 4 + [150], 1000, ["high"]),
        ([100] * 4 + [149], 1000, []),
        ([0] * 4 + [1000], 1000, ["high"]),
        ([500] * 4 + [0], 1000, ["high"]),
        ([100, 300, 100, 300, 420], 1000, []),
        ([0] * 4 + [1], 10, ["low"]),
        ([*[0] * 18, 1000, 400], 1000, ["high"]),
    ],
)
def test_empty_values(nulls, rows, expected):
    assert answers("data.empty_values", *(wrote(rows, n) for n in nulls)) == expected


def test_empty_values_name_their_column_and_a_new_column_is_unchecked():
    assert said("data.empty_values", 9, 9, 9, 9, wrote(1000, 900))[0].evidence["column"] == "amt"
    assert '"other"' in answers("data.empty_values", 9, 9, 9, 9, wrote(9, column="other"))[0]


GOOD = [n / 10 for n in range(1000)]
SHIFTED = [52 + n / 20 for n in range(998)] + [math.nan, math.inf]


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


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (Spread(0), spread(GOOD), "was filled for the first time"),
        (None, spread(GOOD), "no earlier version on record"),
        (Spread(0, incomplete_reason="no longer keeps its version"), spread(GOOD), "no longer keeps"),
        (Spread(6_000_000, incomplete_reason="held more than 5,000,000 rows"), spread(GOOD), "5,000,000"),
        (spread(GOOD), Spread(6_000_000, incomplete_reason="held more than 5,000,000 rows"), "5,000,000"),
        (spread(GOOD, seconds=6), spread(GOOD, seconds=6), "more than 10 seconds"),
        (spread(GOOD), Spread(0), "no rows"),
    ],
)
def test_a_spread_that_cannot_be_compared_says_why(before, after, reason):
    assert reason in answers("data.spread", wrote(1000, before=before, after=after))[0]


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
    history = [Point(TUESDAY - timedelta(days=age), steady) for age in range(1, 20)]
    assert expect(Point(TUESDAY, 2 * steady), history, history) == Expectation(pytest.approx(steady), None)
