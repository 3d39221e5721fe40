from weave_airflow.checks.rule import DagRule
from weave_airflow.model.snapshot import Context, Dag
from weave_airflow.model.verdict import About, Problem, Unchecked, Verdict


def judge(dag: Dag, context: Context) -> Verdict:
    failure = dag.import_failure
    assert failure is not None
    # The JSON has the line even where it is null.
    about, details = About(file=failure.file, line=failure.line), {} if failure.line else {"line": None}
    if failure.remedy:
        return Unchecked(failure.remedy, about=about, details=details)
    place = f" at line {failure.line}" if failure.line else ""
    hint = f": {failure.hint}" if failure.hint else ""
    return Problem(f"It does not import, with {failure.kind}{place}{hint}.", (failure.text,), about, details)


RULE = DagRule(
    id="config.import",
    title="File does not import",
    checks="That each DAG file imports. A file has one finding, which names the DAGs that it held. One that never "
    "held any is counted as one DAG, and shown to those who may read every DAG.",
    leaves_out="In `weave check`, a file that fails for want of a Variable, Connection, environment variable or "
    "package is unchecked, and the finding says how to supply it.",
    advice="Fix the line that the finding names. The error's own text may hold a secret, so it is left to Airflow's "
    "list of import errors.",
    applies=lambda dag: dag.import_failure is not None,
    about_file=True,
    only_when_broken=True,
    judge=judge,
)
