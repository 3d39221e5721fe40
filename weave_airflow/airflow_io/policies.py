"""What Airflow does around a cluster policy."""

from __future__ import annotations

from typing import Any


def policy_is_loaded() -> bool:
    from airflow.settings import get_policy_plugin_manager

    return bool(get_policy_plugin_manager().has_plugin("weave"))


def rehearse_storing(dag: Any) -> None:
    """Airflow stores the DAG after the policy has returned, where an error would fail its import."""
    from airflow.serialization.serialized_objects import DagSerialization

    DagSerialization.from_dict(DagSerialization.to_dict(dag))
