"""How each DAG and task ran, judged against its own history."""

from weave_airflow.checks.rule import Family
from weave_airflow.checks.runs import failed, flaky, hidden_failure, skipped, slow, slow_task, slowing, stuck

_RULES = (failed, hidden_failure, slow, slow_task, slowing, flaky, stuck, skipped)
RUNS = Family("runs", "run history", tuple(module.RULE for module in _RULES))
