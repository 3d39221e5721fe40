"""The operators of Weave's own DAGs, and those that users put in theirs."""

from weave_airflow.loads.run_policy import apply_run_policy
from weave_airflow.operators.allocation import AllocationSplitOperator, AllocationWithDimensionOperator
from weave_airflow.operators.checks import (
    CHECK_OPERATORS,
    ConfigurationChecksOperator,
    DataChecksOperator,
    LoadChecksOperator,
    OrderChecksOperator,
    RunChecksOperator,
    TableChecksOperator,
)
from weave_airflow.operators.digest import DigestOperator
from weave_airflow.operators.loads import FolderLoadOperator, KeyedLoadOperator
from weave_airflow.operators.scan import FindTablesOperator, PlanScanOperator, PublishFindingsOperator

__all__ = [
    "CHECK_OPERATORS",
    "AllocationSplitOperator",
    "AllocationWithDimensionOperator",
    "ConfigurationChecksOperator",
    "DataChecksOperator",
    "DigestOperator",
    "FindTablesOperator",
    "FolderLoadOperator",
    "KeyedLoadOperator",
    "LoadChecksOperator",
    "OrderChecksOperator",
    "PlanScanOperator",
    "PublishFindingsOperator",
    "RunChecksOperator",
    "TableChecksOperator",
    "apply_run_policy",
]
