"""The run-end callback. The policy adds it to every DAG; with the policy off, add it by hand."""

from __future__ import annotations

import logging
import time
from typing import TYPE_CHECKING

from weave_airflow.model.keys import SECRET_HEADER, SECRET_VARIABLE

if TYPE_CHECKING:
    from airflow.sdk import Context

__all__ = ["on_run_end"]

log = logging.getLogger(__name__)

_TIME_LIMIT = 4.0
# One process runs many runs' callbacks, the user's among them, and Airflow kills it after 50 s.
# So Weave's callbacks share a budget, and a server that is down or slow costs the same however many runs have ended.
_BUDGET, _BUDGET_PERIOD = 8.0, 60.0
_spent: list[tuple[float, float]] = []


def on_run_end(context: Context) -> None:
    """Asks Weave to evaluate the run that has just ended. It never raises, and gives up within seconds."""
    started = time.monotonic()
    _spent[:] = [(when, seconds) for when, seconds in _spent if started - when < _BUDGET_PERIOD]
    if sum(seconds for _, seconds in _spent) >= _BUDGET:
        log.warning("Weave's server has been too slow to call again. The next scan will evaluate this run.")
        return
    try:
        _notify(context["dag"].dag_id, context["run_id"])
    except Exception as error:  # noqa: BLE001
        log.warning("Weave could not report this run's end (%r). The next scan will evaluate it.", error)
    _spent.append((started, time.monotonic() - started))


def _notify(dag_id: str, run_id: str) -> None:
    from airflow.sdk import Variable

    # The server makes the Variable when it finds it missing, so the first call of all is refused and the next is not.
    for _ in range(2):
        status, text = _post(dag_id, run_id, Variable.get(SECRET_VARIABLE, default=""))
        if status != 401:
            break
    if status != 202:
        raise ConnectionError(f"the API server answered {status}: {text[:200]}")


def _post(dag_id: str, run_id: str, secret: str) -> tuple[int, str]:
    """It uses a thread, because a client's time limit covers neither a name lookup nor an answer that trickles in."""
    from weave_airflow.isolation import in_thread
    from weave_airflow.scan.client import connect

    def post() -> tuple[int, str]:
        with connect(_TIME_LIMIT, {SECRET_HEADER: secret}) as http:
            response = http.post("/internal/run-ended", json={"dag_id": dag_id, "run_id": run_id})
        return response.status_code, response.text

    return in_thread(post, _TIME_LIMIT)
