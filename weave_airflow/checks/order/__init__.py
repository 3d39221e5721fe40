"""Whether each task runs after the task that writes the table it reads."""

from weave_airflow.checks.order import missing, reversed_
from weave_airflow.checks.rule import Family, Needs

ORDER = Family("order", "task order", (missing.RULE, reversed_.RULE), Needs.TABLES | Needs.VIEWS)
