"""The names that Weave uses of Airflow's task SDK, and that the SDK does not export."""

from airflow.sdk._shared.secrets_masker import redact, should_hide_value_for_key
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions._internal.templater import FILTERS
from airflow.sdk.definitions.mappedoperator import MappedOperator
from airflow.sdk.definitions.xcom_arg import PlainXComArg
from airflow.sdk.execution_time import macros

__all__ = ["FILTERS", "DagContext", "MappedOperator", "PlainXComArg", "macros", "redact", "should_hide_value_for_key"]
