import subprocess
import sys

import pyarrow as pa
import pytest
from airflow.sdk import Asset
from deltalake import write_deltalake

from tests.support.profiling import compare
from weave_airflow.engines.profiling import Budget
from weave_airflow.engines.registry import measured_as, table_of_asset

SPELLINGS = [
    ("lake/orders", ["delta:///data/lake/orders", "delta+file:///data/lake/orders/", "DELTA:///data//./lake/orders"]),
    ("lake/orders", ["delta:///other/lake/orders"]),
    ("lake/orders", ["delta+s3://data/lake/orders", "delta+s3a://me:secret@data/lake/orders?token=secret"]),
    ("lake/orders", ["delta+gs://data/lake/orders"]),
    ("orders", ["delta+abfss://one@account/orders", "delta+abfs://one@account/orders?sig=secret"]),
    ("orders", ["delta+abfss://two@account/orders"]),
    ("my orders", ["delta:///my orders", "delta:///my%20orders"]),
    (
        "sales.orders",
        ["iceberg://lake/sales/orders", "iceberg://lake/sales.orders", "iceberg://secret@Lake/sales/orders/"],
    ),
    ("sales.orders", ["iceberg://other/sales/orders"]),
    (
        "eu.sales.orders",
        ["iceberg://lake/eu/sales/orders", "iceberg://lake/eu.sales/orders", "iceberg://lake/eu.sales.orders"],
    ),
]


@pytest.mark.filterwarnings("ignore:An Asset URI should not contain")
@pytest.mark.parametrize(("label", "uris"), SPELLINGS)
def test_every_spelling_names_one_table_and_leaves_out_credentials(label, uris):
    uris = [*uris, *(Asset(name="orders", uri=uri).uri for uri in uris)]
    (table,) = {table_of_asset(uri) for uri in uris}
    assert table.label == label
    assert "secret" not in table.key
    assert [measured_as(uri, {}) for uri in uris] == uris


def test_different_tables_are_told_apart():
    assert len({table_of_asset(uris[0]) for _, uris in SPELLINGS}) == len(SPELLINGS)


@pytest.mark.parametrize(
    "uri",
    [
        *("", "orders", "x" * 1000, "s3://data/orders", "file:///no/such/folder", "delta://[", "delta:///"),
        *("delta://relative/path", "delta+s3:///orders", "delta+s3://me:sec/ret@data/orders", "iceberg://lake/orders"),
    ],
    ids=lambda uri: uri[:40],
)
def test_other_uris_name_no_table(uri):
    assert table_of_asset(uri) is None
    assert measured_as(uri, {}) is None


def test_an_asset_may_declare_that_it_is_a_delta_table():
    declared = {"format": "delta"}
    assert measured_as("s3://data/orders", declared) == "delta+s3://data/orders"
    assert measured_as("file:///not/yet", declared) == "delta:///not/yet"
    assert measured_as("s3://data/orders", {"format": "csv"}) is None


@pytest.mark.parametrize("folder", ["orders", "größe und #1?"])
def test_a_local_folder_with_a_delta_log_is_recognised_and_opened(tmp_path, folder):
    path = tmp_path / folder
    write_deltalake(path.as_uri(), pa.table({"amount": [1.5]}))
    (uri,) = {measured_as(Asset(name="orders", uri=spelt).uri, {}) for spelt in (str(path), path.as_uri())}
    assert compare(uri, None, Budget(60))[1].sketches["amount"].count == 1
    assert measured_as(str(tmp_path), {}) is None


def test_recognising_an_outlet_loads_no_large_library():
    script = (
        "import sys; from weave_airflow.engines.registry import measured_as;"
        "measured_as('/tmp', {}); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"airflow", "deltalake", "numpy", "pyarrow", "pyiceberg", "sqlalchemy"} & set(loaded)
