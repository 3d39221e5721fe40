from weave_airflow.checks.rule import DagRule
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import Problem, Unchecked, Verdict


def judge(dag: Dag, context: Context) -> Verdict:
    failure = dag.import_failure
    assert failure is not None
    evidence = {"file": failure.file, "line": failure.line}
    if failure.remedy:
        return Unchecked(failure.remedy, evidence=evidence)
    return Problem(f"It does not import: {failure.text.rstrip('.')}.", (failure.text,), evidence)


RULE = DagRule(
    id="config.import",
    title="File does not import",
    checks="That each DAG file imports. A file has one finding, which names the DAGs that it held. One that never "
    "held any is counted as one DAG, and shown to those who may read every DAG.",
    leaves_out="In `weave check`, a file that fails for want of a Variable, Connection, environment variable or "
    "package is unchecked, and the finding says how to supply it.",
    advice="Mend the line that the finding names.",
    applies=lambda dag: dag.import_failure is not None,
    judge=judge,
)
