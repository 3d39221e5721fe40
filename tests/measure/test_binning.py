"""What leaves the worker gives no row away."""

import numpy as np
import pytest

from tests.measure.test_shift import SHAPES
from tests.support.exact import exact_sketch
from weave_airflow.model.measurement import Sketch

COUNTS = [50, 51, 120, 1000, 30_000]


@pytest.mark.parametrize("count", [1, 20, 49])
def test_of_a_table_too_small_to_hide_its_rows_only_the_count_is_kept(count):
    assert exact_sketch(np.random.default_rng(count).lognormal(11, 0.4, count)) == Sketch(count)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", COUNTS)
def test_every_bin_holds_several_rows_or_none_and_no_edge_is_the_smallest_or_largest_value(shape, count):
    random = np.random.default_rng(count)
    for _ in range(10):
        values = SHAPES[shape](random.normal(size=count))
        sketch = exact_sketch(values)
        assert list(sketch.edges) == sorted(set(sketch.edges))
        assert (sum(sketch.counts), len(sketch.counts)) == (count, len(sketch.edges) + 1)
        assert all(rows == 0 or rows >= 5 for rows in sketch.counts)
        # Among a few whole numbers, a round edge may meet one by chance.
        assert shape == "a few values" or not {values.min(), values.max()} & set(sketch.edges)


@pytest.mark.parametrize("count", COUNTS)
def test_the_two_smallest_and_two_largest_values_could_be_anything_further_out(count):
    salaries = np.sort(np.random.default_rng(count).lognormal(11, 0.4, count).round(2))
    others = np.concatenate([[-7e8, 3.21], salaries[2:-2], [8e7, 9e11]])
    assert exact_sketch(others) == exact_sketch(salaries)


@pytest.mark.parametrize("count", [50, 120, 300])
def test_no_edge_is_anyones_salary(count):
    salaries = np.random.default_rng(count).lognormal(11, 0.4, count).round(2)
    assert exact_sketch(salaries).edges
    assert not set(salaries) & set(exact_sketch(salaries).edges)


def test_a_value_that_every_row_holds_is_not_told_from_its_neighbours():
    assert exact_sketch([51_234.56] * 80) == exact_sketch([51_300.00] * 80)
