"""Folders of DAG files with SQL tasks."""

import textwrap

# Each check imports the files in a process forked from this one.
import airflow.providers.common.sql.operators.sql
import airflow.providers.standard.operators.empty  # noqa: F401
import pytest

from weave_airflow.scan.files import check_path

HEADER = """\
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, BaseOperator, Param, TaskGroup, task
def sql(task_id, text, conn_id="wh", **more):
    more.setdefault("split_statements", True)
    return SQLExecuteQueryOperator(task_id=task_id, sql=text, conn_id=conn_id, **more)
"""


def rebuild(target, source):
    return f"DROP TABLE IF EXISTS {target}; CREATE TABLE {target} AS SELECT * FROM {source}"


PLAIN = {"a": rebuild("t", "feed"), "b": rebuild("u", "t")}


def as_tasks(edges="", **statements):
    return "\n".join([*(f"{task_id} = sql({task_id!r}, {text!r})" for task_id, text in statements.items()), edges])


class Project:
    """A folder of DAG files, judged as `weave check` judges it."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, body, dag_id="sales", arguments=""):
        source = f"{HEADER}with DAG({dag_id!r}, {arguments}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        (self.folder / f"{dag_id}.py").write_text(source)
        return self

    def tasks(self, edges="", dag_id="sales", **statements):
        return self.write(as_tasks(edges, **statements), dag_id)

    def report(self, offline=False, dialect="postgres"):
        return check_path(self.folder, offline=offline, dialect=dialect).report

    def said(self, rule, **options):
        return [finding for finding in self.report(**options).findings if finding.rule == rule]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "dags").mkdir()
    return Project(tmp_path / "dags")
