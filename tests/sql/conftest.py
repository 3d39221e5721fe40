import pytest

from tests.support.warehouses import Warehouse


def with_tables(warehouse):
    warehouse.run(
        "CREATE TABLE feed (id integer PRIMARY KEY, amt numeric(10, 2), day date)",
        "CREATE TABLE sales (id integer PRIMARY KEY, amt numeric(10, 2), day date)",
        "INSERT INTO feed VALUES (1, 5, '2026-01-01')",
    )
    return warehouse


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def warehouse(request):
    """Each engine that judges SQL."""
    return with_tables(Warehouse(request.param, request))


@pytest.fixture
def pg(pg):
    return with_tables(pg)
