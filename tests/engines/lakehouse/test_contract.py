"""What both formats must do."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.engines.lakehouse.measuring import GONE, amounts, assert_sketches, mark, measure, nulls
from tests.support.profiling import compare, version_now
from weave_airflow.engines import comparing
from weave_airflow.engines.profiling import Budget, UnmeasuredError
from weave_airflow.model.measurement import ColumnCount, Counts, Spread


def test_a_rewritten_table_is_compared_with_its_version_before_the_task(table):
    table.replace(amounts(301))
    before = mark(table)
    table.replace(amounts(11))
    table.replace(amounts(203, mean=5))
    counts, now, earlier = measure(table, before)
    assert counts == Counts(203, (ColumnCount("amount", "double", 0, decimal=True),))
    assert_sketches(now, amounts(203, mean=5))
    assert_sketches(earlier, amounts(301))
    assert min(now.seconds, earlier.seconds) > 0


def test_only_decimal_columns_are_sketched_and_nan_is_neither_empty_nor_spread(table):
    data = pa.table(
        {
            "double": [1.5, None, np.nan, np.inf, -np.inf, -2.0, 7.0],
            "float": pa.array([0.5, 1, 2, None, None, 3, 4], pa.float32()),
            "money": pa.array([Decimal("1.25"), None, *[Decimal("-3.10")] * 5], pa.decimal128(10, 2)),
            "code": pa.array([Decimal(4)] * 7, pa.decimal128(10, 0)),
            "whole": [1, 2, 3, None, 5, 6, 7],
            "text": ["", None, "a", "b", None, None, "c"],
            "void": pa.array([None] * 7, pa.float64()),
            "nans": [np.nan] * 7,
            "point": [{"x": 1.0}, None, *[{"x": None}] * 5],
            "tags": [[], None, None, [None], [1], [2], [3]],
        }
    )
    table.replace(data)
    counts, now, _ = measure(table)
    assert list(nulls(counts).values()) == [1, 2, 1, 0, 1, 3, 7, 0, 1, 2]
    assert [column.type.replace("array", "list") for column in counts.columns] == [
        *("double", "float", "decimal(10,2)", "decimal(10,0)", "long", "string", "double", "double"),
        *("struct<x: double>", "list<long>"),
    ]
    assert [column.name for column in counts.columns if column.decimal] == ["double", "float", "money", "void", "nans"]
    assert_sketches(now, data, ("double", "float", "money"))


def test_a_first_fill_had_no_rows_before(table):
    assert mark(table) is None
    table.replace(amounts(7))
    assert measure(table)[2] == Spread(0)


@pytest.mark.parametrize("empty_loads", [0, 2])
def test_filling_a_table_that_never_held_rows_is_a_first_fill(table, empty_loads):
    table.create(amounts(0).schema)
    for _ in range(empty_loads):
        table.append(amounts(0))
    before = mark(table)
    assert measure(table, before)[0] == Counts(0, (ColumnCount("amount", "double", 0, decimal=True),))
    table.append(amounts(7))
    earlier = measure(table, before)[2]
    assert (earlier.rows, earlier.incomplete_reason) == (0, None)


def test_versions_left_empty_by_failed_runs_are_skipped(table):
    table.replace(amounts(11))
    table.replace(amounts(101))
    table.clear()
    table.append(amounts(0))
    before = mark(table)
    table.append(amounts(7))
    assert_sketches(measure(table, before)[2], amounts(101))


def test_a_table_that_came_out_empty_has_no_rows_and_no_sketch(table):
    table.replace(amounts(11))
    before = mark(table)
    table.clear()
    counts, now, earlier = measure(table, before)
    assert (counts.rows, now.rows, now.sketches, now.incomplete_reason, earlier.rows) == (0, 0, {}, None, 11)


def test_before_equals_after_when_the_task_made_no_version(table):
    table.replace(amounts(11))
    _, now, earlier = measure(table, mark(table))
    assert earlier == replace(now, seconds=0)


@pytest.mark.parametrize("loss", ["history", "history behind an empty version", "files", "table"])
@pytest.mark.filterwarnings("ignore:Delete operation did not match")
def test_a_version_that_is_no_longer_kept_is_a_gap_and_the_counts_stay(table, loss):
    table.replace(amounts(11))
    files = table.data_files()
    if loss == "history behind an empty version":
        table.clear()
        table.forget_earlier_versions()
    before = mark(table)
    if loss == "table":
        table.drop()
    table.replace(amounts(7))
    if loss == "history":
        table.forget_earlier_versions()
    if loss == "files":
        for file in files:
            file.unlink()
    counts, now, earlier = measure(table, before)
    assert (counts.rows, earlier.incomplete_reason) == (7, GONE)
    assert_sketches(now, amounts(7))


def test_a_partition_column_is_counted_like_any_other(table):
    data = amounts(7).append_column("region", pa.array(["a b", "é/=", None, "a b", None, "c", "c"]))
    table.replace(data, partition="region")
    counts, now, _ = measure(table)
    assert nulls(counts) == {"amount": 0, "region": 2}
    assert_sketches(now, data)


def test_a_column_that_was_added_is_empty_in_the_older_rows(table):
    table.replace(amounts(11))
    before = mark(table)
    table.append(amounts(3).append_column("tax", pa.array([1.0, None, 2.0])))
    counts, now, earlier = measure(table, before)
    assert (counts.rows, nulls(counts), now.sketches["tax"].count) == (14, {"amount": 0, "tax": 12}, 2)
    assert_sketches(earlier, amounts(11))


def test_each_version_is_read_with_its_own_columns(table):
    table.replace(amounts(11))
    before = mark(table)
    data = amounts(7).rename_columns(["price"])
    table.replace(data)
    _, now, earlier = measure(table, before)
    assert_sketches(now, data, ["price"])
    assert_sketches(earlier, amounts(11))


def test_columns_may_have_odd_names(table):
    names = ["a.b", 'say "hi"', "it's", "Größe", "two words", "select", "*", "1st", "back`tick"]
    data = pa.table({name: [None] * place + [place + 0.5] * (11 - place) for place, name in enumerate(names)})
    table.replace(data)
    counts, now, _ = measure(table)
    assert nulls(counts) == data.to_pandas().isna().sum().to_dict()
    assert_sketches(now, data, names)


def test_a_thousand_columns_are_all_counted_and_sketched_more_coarsely(table):
    values = np.random.default_rng(1).normal(size=(1000, 23))
    data = pa.table({f"c{place}": pa.array(column, mask=column > 1) for place, column in enumerate(values)})
    table.replace(data)
    counts, now, _ = measure(table)
    assert list(nulls(counts).values()) == (values > 1).sum(axis=1).tolist()
    assert_sketches(now, data, data.column_names)


def test_the_same_data_gives_the_same_sketches_in_any_order_and_any_files(table, monkeypatch):
    monkeypatch.setattr(comparing, "MOST_VALUES_HELD", 200_000)
    data = amounts(150_001)
    data = data.append_column("rounded", pa.array(data["amount"].to_numpy().round()))
    table.replace(data.slice(0, 40_000))
    table.append(data.slice(40_000))
    before = mark(table)
    table.replace(data.sort_by("amount"))
    _, now, earlier = measure(table, before)
    assert now.sketches == earlier.sketches
    assert_sketches(now, data, data.column_names)


def test_more_than_five_million_rows_are_counted_but_not_sketched(table):
    table.replace(pa.table({"amount": pa.nulls(5_000_000, pa.float32())}))
    assert measure(table)[1].incomplete_reason is None
    table.append(pa.table({"amount": pa.array([1], pa.float32())}))
    counts, now, _ = measure(table)
    assert (counts.rows, nulls(counts)) == (5_000_001, {"amount": 5_000_000})
    assert (now.rows, now.sketches, now.incomplete_reason) == (5_000_001, {}, "held more than 5,000,000 rows")
    before = mark(table)
    table.clear()
    assert measure(table, before)[2].incomplete_reason == "held more than 5,000,000 rows"


def test_sketching_that_takes_too_long_is_a_gap_and_the_counts_stay(table, monkeypatch):
    monkeypatch.setattr(comparing, "MOST_SPREAD_SECONDS", 0)
    table.replace(amounts(7))
    counts, now, _ = measure(table)
    assert (counts.rows, now.rows, now.incomplete_reason) == (7, 7, "took more than 10 seconds to compare")


def test_versions_and_counts_come_from_the_metadata_without_the_data_files(table):
    table.replace(pa.table({"amount": [1.0, None, 3.0]}))
    for file in table.data_files():
        file.unlink()
    assert mark(table) is not None
    counts, now, _ = measure(table)
    assert (counts.rows, nulls(counts), now.incomplete_reason) == (3, {"amount": 1}, "lists files that are missing")


def test_a_table_too_large_for_the_time_left_is_skipped_unread(table, monkeypatch):
    monkeypatch.setattr(comparing, "_VALUES_A_SECOND", 0.01)
    table.replace(pa.table({"tags": [[1], None, [2]]}))
    for file in table.data_files():
        file.unlink()
    with pytest.raises(UnmeasuredError, match="is too large to count"):
        measure(table)


def test_a_damaged_file_is_not_taken_for_a_vacuumed_one_and_is_not_quoted(table):
    table.replace(amounts(11))
    before, (file,) = mark(table), table.data_files()
    table.replace(amounts(7))
    file.write_bytes(b"x" * file.stat().st_size)
    assert measure(table, before)[2].incomplete_reason == "could not be measured (ArrowInvalid)"


def test_a_table_that_does_not_exist_is_unmeasured_and_is_not_created(table, tmp_path):
    there = set(tmp_path.rglob("*"))
    with pytest.raises(UnmeasuredError, match=r"^does not exist$"):
        measure(table)
    assert set(tmp_path.rglob("*")) == there


def test_nothing_is_begun_once_the_time_is_up(table):
    with pytest.raises(UnmeasuredError, match="measure_seconds"):
        version_now(table.uri, Budget(0))
    with pytest.raises(UnmeasuredError, match="measure_seconds"):
        compare(table.uri, None, Budget(0))
