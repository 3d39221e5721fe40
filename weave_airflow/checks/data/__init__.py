"""What each task delivered to its tables, judged against what it delivered before."""

from weave_airflow.checks.data import (
    categories,
    columns,
    dbt_run,
    dbt_test,
    duplicates,
    empty_values,
    orphans,
    rows,
    spread,
    stale,
)
from weave_airflow.checks.rule import Family

_RULES = (rows, empty_values, spread, duplicates, categories, stale, orphans, columns, dbt_test, dbt_run)
DATA = Family("data", "written data", tuple(module.RULE for module in _RULES))
