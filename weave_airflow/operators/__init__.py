"""The operators of Weave's own DAGs."""

from weave_airflow.operators.checks import CHECK_OPERATORS, RunChecksOperator
from weave_airflow.operators.digest import DigestOperator
from weave_airflow.operators.plan import PlanScanOperator
from weave_airflow.operators.publish import PublishFindingsOperator

__all__ = ["CHECK_OPERATORS", "DigestOperator", "PlanScanOperator", "PublishFindingsOperator", "RunChecksOperator"]
