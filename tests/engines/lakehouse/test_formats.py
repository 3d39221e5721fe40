"""What is particular to one format."""

import json
import subprocess
import sys

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from tests.engines.lakehouse.measuring import GONE, amounts, assert_sketches, mark, measure, nulls
from tests.support.profiling import compare, version_now
from weave_airflow.engines.profiling import Budget, UnmeasuredError


def vacuum(delta):
    DeltaTable(delta.path).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)


def test_a_vacuum_in_the_task_loses_the_version_before_it(delta):
    delta.replace(amounts(11))
    before = mark(delta)
    delta.replace(amounts(7))
    vacuum(delta)
    counts, _, earlier = measure(delta, before)
    assert (counts.rows, earlier.incomplete_reason) == (7, GONE)


def test_a_vacuum_before_the_task_loses_nothing(delta):
    delta.replace(amounts(5))
    delta.replace(amounts(11))
    vacuum(delta)
    before = mark(delta)
    delta.replace(amounts(7))
    assert_sketches(measure(delta, before)[2], amounts(11))


def test_a_task_that_forks_can_still_use_deltalake(delta):
    delta.replace(amounts(5))
    task = f"""
import os
from tests.support.profiling import version_now
from weave_airflow.engines.profiling import Budget
version_now({delta.uri!r}, Budget(60))
if os.fork():
    os.wait()
else:
    from deltalake import DeltaTable
    print(DeltaTable({str(delta.path)!r}).version())
"""
    assert subprocess.run([sys.executable, "-c", task], capture_output=True, text=True, check=True).stdout == "0\n"


def test_an_empty_delta_log_has_no_version_and_a_damaged_one_is_unmeasured(delta):
    (delta.path / "_delta_log").mkdir(parents=True)
    assert mark(delta) is None
    (delta.path / "_delta_log" / f"{0:020}.json").write_text("secret")
    with pytest.raises(UnmeasuredError, match=r"^could not be measured \(\w+\)$"):
        mark(delta)


def rewrite_first_commit(delta, change):
    commit = delta.path / "_delta_log" / f"{0:020}.json"
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        change(action)
    commit.write_text("\n".join(map(json.dumps, actions)))


def test_a_delta_log_without_statistics_is_counted_by_reading(delta):
    delta.replace(pa.table({"amount": [1.0, None, 3.0]}))
    rewrite_first_commit(delta, lambda action: action.get("add", {}).pop("stats", None))
    before = mark(delta)
    delta.append(amounts(7))
    counts, _, earlier = measure(delta, before)
    assert (counts.rows, nulls(counts), earlier.rows) == (10, {"amount": 1}, 3)


def test_rows_hidden_by_a_deletion_vector_are_not_counted(delta):
    # The inline example of the Delta protocol, in the portable layout. It hides rows 3, 4, 7, 11, 18 and 29.
    vector = {"storageType": "i", "sizeInBytes": 44, "cardinality": 6}
    vector["pathOrInlineDv"] = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"

    def hide_rows(action):
        if "add" in action:
            action["add"]["deletionVector"] = vector
        if "protocol" in action:
            features = dict.fromkeys(("readerFeatures", "writerFeatures"), ("deletionVectors",))
            action["protocol"] = {"minReaderVersion": 3, "minWriterVersion": 7, **features}

    data = pa.table({"amount": [None if row in (2, 3) else float(row) for row in range(37)]})
    delta.replace(data)
    rewrite_first_commit(delta, hide_rows)
    counts, now, _ = measure(delta)
    assert (counts.rows, nulls(counts)) == (31, {"amount": 1})
    assert_sketches(now, data.take([row for row in range(37) if row not in (3, 4, 7, 11, 18, 29)]))


def test_a_renamed_iceberg_column_keeps_its_values(iceberg):
    iceberg.replace(pa.table({"amount": [1.0, None, 3.0]}))
    iceberg.load().update_schema().rename_column("amount", "price").commit()
    counts, now, _ = measure(iceberg)
    assert (nulls(counts), now.sketches["price"].count) == ({"price": 1}, 2)


def test_a_catalog_that_does_not_exist_yet_is_not_created(catalog_file):
    assert version_now("iceberg://lake/sales/orders", Budget(60)) is None
    assert not catalog_file.exists()
    catalog_file.touch()
    assert version_now("iceberg://lake/sales/orders", Budget(60)) is None
    assert catalog_file.read_bytes() == b""


def test_a_catalog_that_is_not_configured_is_named():
    with pytest.raises(UnmeasuredError, match="is in the catalog elsewhere, which PyIceberg's configuration does not"):
        version_now("iceberg://elsewhere/sales/orders", Budget(60))


@pytest.mark.parametrize(("extra", "uri"), [("delta", "delta:///orders"), ("iceberg", "iceberg://lake/sales/orders")])
def test_a_missing_library_names_the_extra_to_install(monkeypatch, extra, uri):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UnmeasuredError, match=rf"weave-airflow\[{extra}\] is not installed"):
        version_now(uri, Budget(60))
    with pytest.raises(UnmeasuredError, match=rf"weave-airflow\[{extra}\] is not installed"):
        compare(uri, None, Budget(60))
