"""What each task left in its tables, judged against what it left before."""

from weave_airflow.checks.data import columns, dbt_run, dbt_test, empty_values, rows, spread
from weave_airflow.checks.rule import Family

DATA = Family(
    "data", "written data", (rows.RULE, empty_values.RULE, spread.RULE, columns.RULE, dbt_test.RULE, dbt_run.RULE)
)
