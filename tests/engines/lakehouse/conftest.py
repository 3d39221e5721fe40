import pytest

from tests.engines.lakehouse.tables import Delta, Iceberg


@pytest.fixture
def delta(tmp_path):
    return Delta(tmp_path)


@pytest.fixture
def catalog_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    return tmp_path / "catalog.db"


@pytest.fixture
def iceberg(catalog_file):
    table = Iceberg(catalog_file.parent)
    yield table
    table.catalog.engine.dispose()


@pytest.fixture(params=["delta", "iceberg"])
def table(request):
    return request.getfixturevalue(request.param)
