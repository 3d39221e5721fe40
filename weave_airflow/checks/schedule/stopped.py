from weave_airflow.checks.rule import DagRule
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import Problem, Verdict
from weave_airflow.model.wording import moment


def applies(dag: Dag) -> bool:
    went_stale = dag.stale and not dag.schedules.paused and dag.import_failure is None
    return went_stale or dag.schedules.self_paused_at is not None


def judge(dag: Dag, context: Context) -> Verdict:
    if paused_at := dag.schedules.self_paused_at:
        text = (
            f"Airflow paused it on {moment(paused_at)} after repeated failures. It will not run until it is unpaused."
        )
        return Problem(text, ("paused", paused_at.isoformat()), details={"why": "paused_by_airflow"})
    text = "It is no longer parsed and will not run, though it is not paused and its file has no import error."
    return Problem(text, ("stale",), details={"why": "not_parsed"})


RULE = DagRule(
    id="schedule.stopped",
    title="Airflow has stopped running the DAG",
    checks="For a DAG that Airflow paused after `max_consecutive_failed_dag_runs`, and for an unpaused DAG that ran in "
    "the last 30 days and that no file defines any more.",
    leaves_out="A DAG that a person paused.",
    advice="Fix the failure and unpause it, or bring its file back. If it was meant to go, pause it or delete it.",
    applies=applies,
    only_when_broken=True,
    silent_when_paused=True,
    judge=judge,
)
