"""Writes DAG files, and reads their dependencies with Airflow's own loader."""

import difflib
import textwrap

from airflow.dag_processing.dagbag import DagBag

from weave_airflow.sync.patching.trial import UnsafeError

HEADER = """\
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.empty import EmptyOperator as Op
from airflow.sdk import DAG, TaskGroup, dag, task, task_group


def sql(task_id, text, **more):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="wh", sql=text, **more)


"""


def source(body):
    return HEADER + textwrap.dedent(body).lstrip("\n")


def appends(target, *origins):
    return f"INSERT INTO {target} " + " UNION ALL ".join(f"SELECT * FROM {origin}" for origin in origins)


def dags_in(file):
    bag = DagBag(file, safe_mode=False)
    if bag.import_errors:
        raise UnsafeError(str(bag.import_errors))
    return list(bag.dags.values())


def edges_in(file):
    return {(d.dag_id, t.task_id, after) for d in dags_in(file) for t in d.tasks for after in t.downstream_task_ids}


def added_lines(before, after):
    """Fails if a line was changed or removed."""
    changes = [line for line in difflib.ndiff(before.splitlines(), after.splitlines()) if line[0] in "+-"]
    assert [line for line in changes if line[0] == "-"] == []
    return [line[2:] for line in changes if line[2:]]
