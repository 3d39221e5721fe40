"""Every family, in the order that reports list them."""

from weave_airflow.checks.configuration import CONFIGURATION
from weave_airflow.checks.data import DATA
from weave_airflow.checks.loads import LOADS
from weave_airflow.checks.order import ORDER
from weave_airflow.checks.runs import RUNS
from weave_airflow.checks.schedule import SCHEDULE

FAMILIES = {family.name: family for family in (CONFIGURATION, ORDER, RUNS, DATA, LOADS, SCHEDULE)}
RULES = {rule.id: rule for family in FAMILIES.values() for rule in family.rules}
