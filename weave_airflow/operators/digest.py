"""The task of the `weave_digest` DAG."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.sdk.exceptions import AirflowFailException

from weave_airflow.operators.own import OwnOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class DigestOperator(OwnOperator):
    """Leaves a digest for the user in the run's `user` param, or else for whoever triggered the run.

    The task never sees the digest. It is made when that user fetches it, from the DAGs that they may read.
    """

    def execute(self, context: Context) -> None:
        from weave_airflow.scan.client import task_client

        user = (context["params"].get("user") or "").strip() or context["dag_run"].triggering_user_name
        if not user:
            raise AirflowFailException('No user triggered this run, so give the digest\'s reader as the param "user".')
        with task_client(context) as server:
            server.post("/internal/digest", user, type(None))
        self.log.info("The digest is waiting for its reader.")
