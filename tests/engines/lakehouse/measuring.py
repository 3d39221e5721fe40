"""Short ways to measure a table, and to check the answer."""

import numpy as np
import pyarrow as pa

from tests.support.exact import exact_sketch
from tests.support.profiling import compare, version_now
from weave_airflow.engines.profiling import Budget

GONE = "no longer keeps its version from before the run"


def amounts(rows, mean=0):
    return pa.table({"amount": np.random.default_rng(rows).normal(mean, 1, rows)})


def mark(table):
    return version_now(table.uri, Budget(60))


def measure(table, before=None):
    return compare(table.uri, before, Budget(60))


def nulls(counts):
    return {column.name: column.nulls for column in counts.columns}


def assert_sketches(spread, data, names=("amount",)):
    assert (spread.rows, spread.incomplete_reason, set(spread.sketches)) == (data.num_rows, None, set(names))
    for name in names:
        assert spread.sketches[name] == exact_sketch(data[name].to_pandas().astype(float), len(names))
