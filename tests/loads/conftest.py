import pytest

from tests.sql.conftest import project  # noqa: F401
from tests.support.warehouses import ENGINES, Warehouse


@pytest.fixture(params=ENGINES)
def wh(request, tmp_path, monkeypatch):
    return Warehouse(request.param, request, tmp_path, monkeypatch)


@pytest.fixture
def pg(request, tmp_path, monkeypatch):
    return Warehouse("postgres", request, tmp_path, monkeypatch)
