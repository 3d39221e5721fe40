from weave_airflow.checks.rule import TaskRule
from weave_airflow.model.analysis import ErrorKind, SqlError, Unverified
from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import Problem, Unchecked, Verdict, verdict_of


def judge(task: Task, dag: Dag, context: Context) -> Verdict:
    results = task.analysis.compiled
    if results is None:
        return Unchecked("its SQL was not put to a database", interrupted=True)
    doubts = sorted((r for r in results if isinstance(r, Unverified)), key=lambda doubt: not doubt.interrupted)
    problems = [_problem(result) for result in results if isinstance(result, SqlError)]
    return verdict_of([*problems, *(Unchecked(doubt.reason, doubt.interrupted) for doubt in doubts[:1])])


def _problem(fault: SqlError) -> Problem:
    if fault.kind is ErrorKind.SOURCE:
        text = fault.message
    else:
        clause = f", in its {fault.clause} clause" if fault.clause else ""
        text = f"Statement {fault.statement} ({fault.excerpt}) does not compile{clause}: {fault.message.rstrip('.')}."
    evidence = {
        "statement": fault.statement,
        "sql": fault.excerpt,
        "marked": list(fault.marked),
        "error": fault.message,
        "clause": fault.clause,
        "column": fault.name if fault.kind is ErrorKind.COLUMN else None,
        "table": fault.name if fault.kind is ErrorKind.TABLE else None,
        "cause": f'the {fault.kind} "{fault.name}" is missing on "{fault.conn_id}"' if fault.name else None,
        "file": fault.file,
        "line": fault.line,
    }
    return Problem(text, (fault.excerpt, fault.message), {key: value for key, value in evidence.items() if value})


RULE = TaskRule(
    id="config.sql",
    title="SQL does not compile",
    checks="That the task's database accepts each of its statements, by [preparing them](sql.md#how-sql-is-judged) "
    "without running them. A missing `.sql` file and a Jinja syntax error need no database. Findings that share a "
    "missing column or table are listed under that cause.",
    leaves_out="Faults that only show when a statement runs, such as a broken constraint or a missing privilege on a "
    "table. For statements that change the schema, more than their syntax, their tables and their query. It is "
    "unchecked where the database cannot be asked, or its answer might not be the SQL's fault.",
    advice="Fix the statement, or bring back what it names.",
    applies=lambda task: task.definition.has_sql,
    judge=judge,
)
