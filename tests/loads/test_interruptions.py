"""Loads in processes of their own, which are killed or run side by side."""

import multiprocessing
import os
import signal
import time
from itertools import count

import pytest

from tests.loads.parcels import CONSTRAINED, bookmark, create, held, load, query
from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed.columns import OVERLAP

OLD = [(1, "a", 1), (2, "b", 2), (3, "c", 3)]
NEW = [(1, "b", 1), (2, "a", 2), (4, "c", 4)]
AFTER_COMMIT = 7


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    hooks = [f"airflow.providers.{name}.hooks.{name}" for name in ("postgres", "sqlite", "duckdb")]
    context.set_forkserver_preload([__name__, "tests.loads.warm", *hooks])
    return context


def dated(rows):
    """An incremental load that leaves just these rows, and a bookmark that tells which they were."""
    text = f"SELECT id, code, weight FROM ({query(rows)}) q WHERE '{2000 + rows[-1][0]}-01-01' >= '{{}}'"
    gone = query([(n,) for n in range(30)], ["id"])
    return {"source": text.format, "deletes": gone}


def die_at(connection, last):
    """After that many statements. With one more than the load has, it dies just after its commit."""
    os.environ["AIRFLOW_CONN_WH"], sent = connection, count(1)

    def counting(execute):
        def send(*arguments):
            cursor = execute(*arguments)
            if next(sent) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return cursor

        return send

    for writer in (Writer, *Writer.__subclasses__()):
        if "_execute" in vars(writer):
            writer._execute = counting(writer._execute)
    load(**dated(NEW), unique=[["code"]])
    os._exit(AFTER_COMMIT)


@pytest.mark.slow
def test_a_kill_after_any_statement_leaves_all_old_or_all_new_and_a_retry_succeeds(wh, processes):
    create(wh, columns=CONSTRAINED)
    old_mark = load(**dated(OLD)).bookmark
    for last in range(1, 100):
        worker = processes.Process(target=die_at, args=(os.environ["AIRFLOW_CONN_WH"], last))
        worker.start()
        worker.join()
        if worker.exitcode != -signal.SIGKILL:
            break
        assert (held(wh), bookmark()) == (OLD, old_mark)
    assert last > 1
    assert worker.exitcode == AFTER_COMMIT
    assert held(wh) == NEW
    assert bookmark() > old_mark
    assert load(NEW, unique=[["code"]]).change.size == 0


def load_slowly(connection, weight, together, results):
    os.environ["AIRFLOW_CONN_WH"], seen = connection, []

    def source(since):
        seen.append(since)
        time.sleep(0.3)
        return query([(weight * 10 + n, "a", weight) for n in range(5)])

    together.wait()
    result = load(source)
    results.put((result.change.deletes, result.bookmark, seen[0], weight))


@pytest.mark.slow
def test_two_loads_of_one_target_take_turns(wh, processes):
    create(wh, OLD)
    together, results = processes.Barrier(2), processes.Queue()
    arguments = [(os.environ["AIRFLOW_CONN_WH"], weight, together, results) for weight in (1, 2)]
    workers = [processes.Process(target=load_slowly, args=each) for each in arguments]
    for worker in workers:
        worker.start()
    first, second = sorted(results.get(timeout=60) for _ in workers)
    for worker in workers:
        worker.join()
    assert (first[0], second[0], second[2]) == (3, 5, first[1] - OVERLAP)
    assert ([row[2] for row in held(wh)], bookmark()) == ([second[3]] * 5, second[1])
