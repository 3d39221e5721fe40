import json
import math
from dataclasses import asdict

import numpy as np
import pytest

from tests.support.exact import exact_psi, exact_sketch
from weave_airflow.model.shift import shift

SHAPES = {
    "continuous": lambda values: values,
    "skewed": lambda values: np.exp(2 * values),
    "far from zero": lambda values: values + 1.7e9,
    "a few values": np.round,
    "many ties": lambda values: np.round(30 * values) / 7,
    "half zeros": lambda values: np.maximum(values, 0),
}


def between(before, after):
    return shift(exact_sketch(before), exact_sketch(after))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [5000, 20_000])
def test_the_score_is_within_two_hundredths_of_the_exact_one_or_a_twentieth_of_a_large_one(shape, count):
    random = np.random.default_rng(count)
    for _ in range(25):
        before = SHAPES[shape](random.normal(size=count))
        after = SHAPES[shape](random.normal(random.uniform(-1, 1), random.uniform(0.7, 1.4), size=count + 3))
        assert between(before, after).score == pytest.approx(exact_psi(before, after), abs=0.02, rel=0.05)
        assert between(before, before).score == 0


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [50, 300, 1000])
def test_a_small_table_whose_bins_are_coarse_still_shows_a_clear_shift_and_no_false_one(shape, count):
    random = np.random.default_rng(count)
    for _ in range(25):
        before, same, moved = (SHAPES[shape](random.normal(mean, size=count)) for mean in (0, 0, 2))
        assert between(before, moved).score >= 0.25
        assert between(before, moved).chance < 0.002
        assert between(before, same).score < 0.25 or between(before, same).chance > 0.002
        assert between(before, before).score == 0


@pytest.mark.parametrize("after", [[1 / 3] * 900, [0.2] * 900, [0.4] * 900, [1 / 3] * 450 + [0.2] * 450])
def test_a_constant_column_shifts_when_it_moves_either_way(after):
    before = [1 / 3] * 1000
    assert between(before, after).score == pytest.approx(exact_psi(before, after), abs=0.02, rel=0.01)
    assert (between(before, after).score > 0.25) == (set(after) != set(before))


def test_the_largest_finite_values_give_a_finite_score():
    assert math.isfinite(between([1e308, 1.1e308] * 500, [-1.7e308, 1.7e308] * 500).score)


def test_fifty_rows_from_one_distribution_rarely_seem_unlikely():
    random = np.random.default_rng(50)
    chances = [between(random.normal(size=50), random.normal(size=50)).chance for _ in range(1000)]
    assert sum(chance < 0.002 for chance in chances) <= 5


def test_a_sketch_takes_under_four_kilobytes():
    assert len(json.dumps(asdict(exact_sketch(np.random.default_rng(1).normal(size=50_000))))) < 4000
