"""What the rules say after a problem is accepted, and after one that is not. The tables are real."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from tests.support.feed import Feed, sure
from tests.support.profiling import profiler_of
from tests.support.values import dag_with, run, said
from tests.support.warehouses import insert
from weave_airflow.model.tables import Table

MONDAY = datetime(2026, 6, 1, tzinfo=UTC)


class Shop:
    """A table that is replaced, gains a day's rows, or gains rows that no column tells apart."""

    def __init__(self, warehouse, kind):
        self.warehouse, self.kind, self.day, self.dice = warehouse, kind, 0, random.Random(18)
        self.open = []
        warehouse.run(
            f"CREATE TABLE t ({'day date, ' * (kind == 'by day')}code text, region text, note text, amount real)"
        )
        self.feed = Feed(
            partial(profiler_of, "wh"),
            Table("", "", "main", "t"),
            is_replaced=kind == "replaced",
            step=timedelta(days=1),
        )
        for _ in range(9):
            found = self.deliver()
        assert sure(found) == []

    def deliver(self, rows=1000, empty=0.0, unit=1, north="north", again=0.0):
        due_at, dice = MONDAY + timedelta(days=self.day), self.dice
        self.day += 1
        made = [
            ({"day": f"{due_at:%Y-%m-%d}"} if self.kind == "by day" else {})
            | {"code": f"{dice.getrandbits(64):x}", "region": dice.choice([north, "south"])}
            | {"note": None if dice.random() < empty else f"n{dice.randrange(999)}"}
            | {"amount": unit * dice.lognormvariate(3, 0.3)}
            for _ in range(round(rows * dice.gauss(1, 0.01)))
        ]

        def write():
            if self.kind == "replaced":
                self.warehouse.run("DELETE FROM t")
            self.warehouse.run(
                "SELECT 1", *insert("t", [row.values() for row in made + made[: round(again * len(made))]])
            )

        # As the store dates them.
        began, found = {each.fault: each.began_at for each in self.open}, self.feed.run(due_at, write)
        problems = (each for each in found if each.answer == "problem")
        self.open = [replace(f, began_at=began.get(f.fault, f.happened_at), last_seen=f.happened_at) for f in problems]
        return self.open

    def accept(self, found):
        self.feed.accepted += tuple(each for each in found if each.answer == "problem")
        self.feed.faulty -= {("load", each.happened_at) for each in found}


CHANGES = {
    "rows": ({"rows": 400}, {"rows": 150}),
    "empty_values": ({"empty": 0.3}, {"empty": 0.6}),
    "spread": ({"unit": 100}, {"unit": 1}),
    "categories": ({"north": "N"}, {"north": "Nord"}),
    "duplicates": ({"again": 0.04}, {"again": 0.2}),
}
KINDS = [(kind, rule) for kind in ("replaced", "by day") for rule in CHANGES] + [
    ("added", "rows"),
    ("added", "empty_values"),
]


@pytest.mark.parametrize(("kind", "rule"), KINDS)
@pytest.mark.parametrize(("runs_before", "runs_between"), [(1, 0), (1, 2), (2, 2)])
def test_an_accepted_change_is_the_new_normal_and_a_further_one_is_caught(lite, kind, rule, runs_before, runs_between):
    shop, (change, further) = Shop(lite, kind), CHANGES[rule]
    for _ in range(runs_before):
        found = shop.deliver(**change)
    assert sure(found) == [rule]
    shop.accept(found)
    for _ in range(runs_between):
        assert [each.text for each in shop.deliver(**change) if each.rule == f"data.{rule}"] == []
    assert rule in sure(shop.deliver(**further))


@pytest.mark.parametrize("kind", ["replaced", "by day", "added"])
def test_an_accepted_day_with_no_rows_moves_no_baseline(lite, kind):
    shop = Shop(lite, kind)
    shop.accept(shop.deliver(0))
    assert sure(shop.deliver()) == []
    assert "rows" in sure(shop.deliver(400))


def test_an_accepted_day_that_is_loaded_again_is_judged_again(lite):
    shop = Shop(lite, "by day")
    shop.accept(shop.deliver(400))
    shop.feed.accepted = tuple(
        replace(each, happened_at=each.happened_at - timedelta(minutes=1)) for each in shop.feed.accepted
    )
    shop.day -= 1
    lite.run("DELETE FROM t WHERE day = (SELECT max(day) FROM t)")
    assert sure(shop.deliver(60)) == ["rows"]


@pytest.mark.parametrize("kind", ["replaced", "by day", "added"])
def test_a_return_to_the_old_level_is_a_change_too(lite, kind):
    shop = Shop(lite, kind)
    shop.accept(shop.deliver(400))
    assert sure(shop.deliver(400)) == []
    assert sure(shop.deliver(1000)) == ["rows"]


@pytest.mark.parametrize("kind", ["replaced", "by day", "added"])
def test_a_bad_run_that_was_not_accepted_stays_out_of_the_baseline(lite, kind):
    shop = Shop(lite, kind)
    assert [sure(shop.deliver(rows)) for rows in (400, 400, 1000, 400, 400)] == [
        ["rows"],
        ["rows"],
        [],
        ["rows"],
        ["rows"],
    ]


@pytest.mark.parametrize("rules", [["runs.slow"], ["runs.slow_task"], ["runs.slow", "runs.slow_task"]])
def test_an_accepted_time_is_the_new_normal_and_a_slower_one_is_caught(rules):
    def problems(*later, accepted=()):
        dag = dag_with(10, 11, 10, 9, 10, 11, 30, *later, every=timedelta(hours=1))
        at = dag.runs[len(later)].ended_at
        dag = replace(dag, accepted=tuple(replace(each, happened_at=at) for each in accepted))
        return [
            f
            for rule in ("runs.slow", "runs.slow_task", "runs.slowing")
            for f in said(rule, dag)
            if f.answer == "problem"
        ]

    accepted = [each for each in problems() if each.rule in rules]
    assert len(accepted) == len(rules)
    assert problems(30, 31) != []
    assert problems(accepted=accepted) == problems(30, 31, accepted=accepted) == []
    assert [each.rule for each in problems(30, run(seconds=60.0), accepted=accepted)] == ["runs.slow", "runs.slow_task"]


def test_an_acceptance_outlives_the_runs_before_it(lite):
    shop = Shop(lite, "added")
    shop.accept(shop.deliver(empty=0.3))
    shop.feed.runs = shop.feed.runs[:1]
    assert sure(shop.deliver(empty=0.3)) == []


def test_an_accepted_slowing_clears_and_a_further_one_is_caught():
    def slowing(*later, accepted=()):
        dag = dag_with(*[10, 11] * 4, 30, 31, 30, *later, every=timedelta(minutes=10))
        at = dag.runs[len(later)].ended_at + timedelta(minutes=1)
        dag = replace(dag, accepted=tuple(replace(each, last_seen=at) for each in accepted))
        return [each for each in said("runs.slowing", dag) if each.answer == "problem"]

    [found] = slowing()
    assert (slowing(32, 33, 32, accepted=[found]), len(slowing(32, 33, 32))) == ([], 1)
    assert [each.details["usual_seconds"] for each in slowing(60, 61, 60, accepted=[found])] == [
        pytest.approx(30, abs=1)
    ]


def test_accepted_retries_pass_until_there_are_more():
    def flaky(retried, accepted=()):
        dag = dag_with(*[10] * (15 - retried), *[run(retried_tasks=frozenset(["load"]))] * retried)
        return [each for each in said("runs.flaky", replace(dag, accepted=tuple(accepted))) if each.answer == "problem"]

    [found] = flaky(3)
    assert (flaky(3, [found]), len(flaky(4, [found]))) == ([], 1)
