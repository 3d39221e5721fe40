"""The cluster policy: adds Weave's run-end callback and measuring hooks, and embeds what serialization loses."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pluggy

from weave_airflow.airflow_io.policies import rehearse_storing
from weave_airflow.airflow_io.versions import airflow_version, is_known

if TYPE_CHECKING:
    from airflow.sdk import DAG

log = logging.getLogger(__name__)

# Importing Airflow loads this module, so importing Airflow's own marker here could register it half made.
hookimpl = pluggy.HookimplMarker("airflow.policy")

_CHANGED = ("on_success_callback", "on_failure_callback", "has_on_success_callback", "has_on_failure_callback")
_stepped_aside = False
# Of the DAG that Airflow is putting through its policies.
_last_task: Any = None


@hookimpl(trylast=True)
def dag_policy(dag: DAG) -> None:
    """The deployment's own policies may replace callbacks and change tasks, so Weave waits for the last of them."""
    global _last_task
    _last_task = next(reversed(dag.tasks), None)
    if _last_task is None:
        apply(dag)


@hookimpl(trylast=True)
def task_policy(task: Any) -> None:
    global _last_task
    if task is _last_task:
        _last_task = None
        apply(task.dag)


def apply(dag: DAG) -> None:
    """Never raises: an exception from a policy would fail the DAG's import."""
    global _stepped_aside
    if is_known():
        try:
            _apply(dag)
        except Exception:
            log.exception("Weave's policy could not finish with a DAG. Scans still cover that DAG.")
    elif not _stepped_aside:
        try:
            with _undone_on_error(dag):
                if _apply(dag):
                    rehearse_storing(dag)
        except Exception:
            _stepped_aside = True
            log.exception("Weave's policy steps aside: it met an error on Airflow %s.", airflow_version())


def _apply(dag: DAG) -> bool:
    """False when the policy is turned off."""
    from weave_airflow.airflow_io.definitions.embedding import embed_definitions
    from weave_airflow.callbacks import on_run_end
    from weave_airflow.measure.hooks import attach
    from weave_airflow.settings import policy_settings

    config = policy_settings()
    if config.policy:
        dag.on_success_callback = _followed_by(dag.on_success_callback, on_run_end)
        dag.on_failure_callback = _followed_by(dag.on_failure_callback, on_run_end)
        # The scheduler reads these flags, which the DAG worked out when it was made.
        dag.has_on_success_callback = dag.has_on_failure_callback = True
        embed_definitions(dag, config.operators)
        attach(dag, config)
    return config.policy


def _followed_by(existing: Any, callback: Any) -> list[Any]:
    """A new list, since DAGs may share the user's."""
    callbacks = existing if isinstance(existing, list) else [existing] if existing else []
    return callbacks if callback in callbacks else [*callbacks, callback]


@contextmanager
def _undone_on_error(dag: DAG) -> Iterator[None]:
    """All that the policy reads is read first, so it changes nothing that it could not put back."""
    before = {name: getattr(dag, name) for name in _CHANGED} | {"edge_info": dict(dag.edge_info)}
    attributes = [(vars(task), set(vars(task))) for task in dag.tasks]
    try:
        yield
    except Exception:
        for name, value in before.items():
            setattr(dag, name, value)
        for held, names in attributes:
            for added in held.keys() - names:
                del held[added]
        raise
