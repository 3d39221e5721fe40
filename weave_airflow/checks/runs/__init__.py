"""How each DAG ran, judged against its own history."""

from weave_airflow.checks.rule import Family
from weave_airflow.checks.runs import failed, hidden_failure, slow

RUNS = Family("runs", "run history", (failed.RULE, hidden_failure.RULE, slow.RULE))
