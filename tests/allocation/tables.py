"""Small allocations, and tables for them."""

from decimal import Decimal

from tests.support.warehouses import insert
from weave_airflow.operators import AllocationSplitOperator, AllocationWithDimensionOperator

SPLIT = {
    "conn_id": "wh",
    "source_table": "costs",
    "driver_table": "drivers",
    "result_table": "allocated",
    "source_columns": {"dept": "pass_through", "amount": "value"},
    "driver_columns": {"dept": "source_relation", "product": "allocation_target", "hours": "split_value"},
}
DIMENSION = SPLIT | {
    "hierarchy_table": "tree",
    "source_columns": {"dept": "node", "amount": "value"},
    "driver_columns": {"dept": "driver_name", "product": "allocation_target", "hours": "split_value"},
    "hierarchy_columns": {"node": "node", "parent": "parent", "driver": "driver_name", "product": "reach"},
}


def split(**changes):
    return AllocationSplitOperator(task_id="spread", **SPLIT | changes).execute({})


def by_dimension(**changes):
    return AllocationWithDimensionOperator(task_id="spread", **DIMENSION | changes).execute({})


def table(name, columns, rows):
    """The statements that make it afresh."""
    return [f"DROP TABLE IF EXISTS {name}", f"CREATE TABLE {name} ({columns})", *insert(name, rows)]


def fill(wh, costs, drivers, tree=(), amount="numeric(12,2)", hours="integer"):
    wh.run(
        *table("costs", f"dept text, amount {amount}", costs),
        *table("drivers", f"dept text, product text, hours {hours}", drivers),
        *table("tree", "node text, parent text, driver text, product text", tree),
    )


def exact(number):
    """SQLite gives a float for a decimal."""
    return None if number is None else Decimal(str(number))


def result(wh):
    rows = wh.run("SELECT dept, product, amount, alloc_status FROM allocated ORDER BY 1 NULLS LAST, 2 NULLS LAST, 3")
    return [(dept, product, exact(amount), status) for dept, product, amount, status in rows]
