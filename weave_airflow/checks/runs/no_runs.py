"""What every run rule says of a DAG with nothing to judge."""

from datetime import timedelta

from weave_airflow.model.snapshot import RECENT_DAYS, Context, Dag
from weave_airflow.model.verdict import Unchecked


def no_runs(dag: Dag, context: Context) -> Unchecked:
    since = context.now - timedelta(days=RECENT_DAYS)
    if any(since <= run.ended_at <= context.now for run in dag.runs):
        return Unchecked("its recent runs were all stopped by hand")
    return Unchecked(f"no run of it has ended in the last {RECENT_DAYS} days")
