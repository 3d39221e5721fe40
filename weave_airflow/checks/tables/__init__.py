"""What happened between DAGs that share a table."""

from dataclasses import replace

from weave_airflow.checks.rule import Family, Needs
from weave_airflow.checks.tables import abandoned, across, late, stale_input

TABLES = Family(
    "tables",
    "tables between DAGs",
    (late.RULE, stale_input.RULE, abandoned.RULE, across.RULE),
    Needs.TABLES | Needs.VIEWS | Needs.GRAPH,
)
# What can be said of a change with no history.
TABLES_IN_A_CHANGE = replace(TABLES, rules=(replace(abandoned.RULE, applies=lambda dag: bool(dag.across.orphans)),))
