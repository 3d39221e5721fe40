import subprocess
import sys

import pyarrow as pa
import pytest
from airflow.sdk import Asset
from deltalake import write_deltalake

from weave_airflow.engines.profiling import Budget
from weave_airflow.model.lakehouse import lakehouse_table
from weave_airflow.warehouse.lakehouse.opening import as_lakehouse_uri, compare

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
    (table,) = {lakehouse_table(uri) for uri in uris}
    assert table.label == label
    assert "secret" not in table.key
    assert [as_lakehouse_uri(uri, {}) for uri in uris] == uris


def test_different_tables_are_told_apart():
    assert len({lakehouse_table(uris[0]) for _, uris in SPELLINGS}) == len(SPELLINGS)


@pytest.mark.parametrize(
    "uri",
    [
        *("", "orders", "x" * 1000, "s3://data/orders", "file:///no/such/folder", "delta://[", "delta:///"),
        *("delta://relative/path", "delta+s3:///orders", "delta+s3://me:sec/ret@data/orders", "iceberg://lake/orders"),
    ],
    ids=lambda uri: uri[:40],
)
def test_other_uris_name_no_table(uri):
    assert lakehouse_table(uri) is None
    assert as_lakehouse_uri(uri, {}) is None


def test_an_asset_may_declare_that_it_is_a_delta_table():
    declared = {"format": "delta"}
    assert as_lakehouse_uri("s3://data/orders", declared) == "delta+s3://data/orders"
    assert as_lakehouse_uri("file:///not/yet", declared) == "delta:///not/yet"
    assert as_lakehouse_uri("s3://data/orders", {"format": "csv"}) is None


@pytest.mark.parametrize("folder", ["orders", "größe und #1?"])
def test_a_local_folder_with_a_delta_log_is_recognised_and_opened(tmp_path, folder):
    path = tmp_path / folder
    write_deltalake(path.as_uri(), pa.table({"amount": [1.5]}))
    (uri,) = {as_lakehouse_uri(Asset(name="orders", uri=spelt).uri, {}) for spelt in (str(path), path.as_uri())}
    assert compare(uri, None, Budget(60))[1].sketches["amount"].count == 1
    assert as_lakehouse_uri(str(tmp_path), {}) is None


def test_recognising_an_outlet_loads_no_large_library():
    script = (
        "import sys; from weave_airflow.warehouse.lakehouse.opening import as_lakehouse_uri;"
        "as_lakehouse_uri('/tmp', {}); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"airflow", "deltalake", "numpy", "pyarrow", "pyiceberg", "sqlalchemy"} & set(loaded)
