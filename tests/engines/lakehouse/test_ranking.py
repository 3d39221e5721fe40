import numpy as np
import pytest

from weave_airflow.warehouse.lakehouse.ranking import values_at

ROWS = 70_001
SHAPES = {
    "normal": lambda random: random.normal(size=ROWS),
    "sorted": lambda random: np.sort(random.normal(size=ROWS)),
    "skewed": lambda random: random.lognormal(0, 30, ROWS),
    "close together": lambda random: 1e9 + random.random(ROWS) / 1000,
    "constant": lambda random: np.full(ROWS, 2.5),
    "extreme": lambda random: random.choice([-1.7e308, -5e-324, -0.0, 0.0, 5e-324, 1.0, 1.7e308], ROWS),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", SHAPES)
def test_the_values_are_those_that_a_full_sort_gives(shape):
    random = np.random.default_rng(1)
    values, places = SHAPES[shape](random), np.array([0, 0, *sorted(random.integers(ROWS, size=158)), ROWS - 1])
    assert values_at(values, places).tolist() == np.sort(values)[places].tolist()
