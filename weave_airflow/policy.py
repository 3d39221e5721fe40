"""The cluster policy: adds Weave's run-end callback and measuring hooks, and carries along what serialization loses."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from airflow.sdk import DAG

log = logging.getLogger(__name__)

# Importing Airflow loads this module, so importing Airflow's own marker here could register it half made.
hookimpl = pluggy.HookimplMarker("airflow.policy")


@hookimpl(trylast=True)  # after the deployment's own policies, which may replace the callbacks
def dag_policy(dag: DAG) -> None:
    try:
        from weave_airflow.callbacks import on_run_end
        from weave_airflow.collect.carry import carry
        from weave_airflow.hooks import attach
        from weave_airflow.settings import policy_settings

        config = policy_settings()
        if config.policy:
            dag.on_success_callback = _followed_by(dag.on_success_callback, on_run_end)
            dag.on_failure_callback = _followed_by(dag.on_failure_callback, on_run_end)
            # The scheduler reads these flags, which the DAG worked out when it was made.
            dag.has_on_success_callback = dag.has_on_failure_callback = True
            carry(dag, config.operators)
            attach(dag, config)
    except Exception:
        # An exception from a policy would fail the DAG's import.
        log.exception("Weave's policy could not finish with a DAG. Scans still cover that DAG.")


def _followed_by(existing: Any, callback: Any) -> list[Any]:
    """A new list, since DAGs may share the user's."""
    callbacks = existing if isinstance(existing, list) else [existing] if existing else []
    return callbacks if callback in callbacks else [*callbacks, callback]
