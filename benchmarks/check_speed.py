"""`weave check` on 2,000 SQL tasks, against loading those DAGs and parsing each distinct statement once."""

import gc
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import sqlglot
from airflow.dag_processing.dagbag import DagBag

from benchmarks.estate import statements
from weave_airflow.analysis.sql.script import read_script
from weave_airflow.collect import templates
from weave_airflow.quiet import quiet_airflow
from weave_airflow.services.check import check_path

DAGS, TASKS, ROUNDS = 100, 20, 5
DAG_FILE = """\
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG({dag_id!r}):
    tasks = [SQLExecuteQueryOperator(task_id=f"t{{n}}", conn_id="wh", sql=s) for n, s in enumerate({texts!r})]
    for before, after in zip(tasks, tasks[1:-1]):
        before >> after
"""


def seconds(work: Callable[[], object]) -> float:
    read_script.cache_clear()
    templates._compiled.cache_clear()
    gc.collect()
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    sys.dont_write_bytecode = True  # as `weave check` does
    with tempfile.TemporaryDirectory() as name, quiet_airflow():
        folder = Path(name) / "dags"
        folder.mkdir()
        for dag in range(DAGS):
            texts = ["; ".join(statements(dag, task)) for task in range(TASKS)]
            (folder / f"dag_{dag}.py").write_text(DAG_FILE.format(dag_id=f"dag_{dag}", texts=texts))
        distinct = {text for dag in range(DAGS) for task in range(TASKS) for text in statements(dag, task)}

        def floor() -> None:
            os.environ["AIRFLOW__WEAVE__POLICY"] = "False"
            assert len(DagBag(folder).dags) == DAGS
            del os.environ["AIRFLOW__WEAVE__POLICY"]
            for text in distinct:
                sqlglot.parse_one(text, read="postgres")

        def check() -> None:
            assert check_path(folder, offline=True, dialect="postgres").report.problems == DAGS

        floor()  # so that neither pays for imports
        pairs = [(seconds(floor), seconds(check)) for _ in range(ROUNDS)]
    ratio = statistics.median(checking / least for least, checking in pairs)
    least, checking = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"weave check, {DAGS * TASKS:,} SQL tasks: {ratio:.2f} x the floor ({checking:.1f} s, {least:.1f} s); target 2"
    )


if __name__ == "__main__":
    main()
