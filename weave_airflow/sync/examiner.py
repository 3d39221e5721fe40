"""Has a DAG file examined in another process. A patch is proved by running the file, which the server must never do."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.configuration import conf
from pydantic import BaseModel, ConfigDict

from weave_airflow.airflow_io.definitions.live import read_dag
from weave_airflow.checks.order.suggestions import Edge, Suggestion, is_missing
from weave_airflow.engines.connections import Warehouses
from weave_airflow.isolation import in_process
from weave_airflow.lineage.analyser import Analyser
from weave_airflow.model.graph import Graph
from weave_airflow.model.tables import Table
from weave_airflow.settings import settings
from weave_airflow.sync.command import trial_of
from weave_airflow.sync.disk import why_locked
from weave_airflow.sync.patching.lines import keeping
from weave_airflow.sync.patching.patcher import make_patch, verify
from weave_airflow.sync.patching.trial import Trial, UnsafeError

if TYPE_CHECKING:
    from airflow.sdk import DAG

MOST_PROCESSES = 2

_places = threading.BoundedSemaphore(MOST_PROCESSES)


class BusyError(Exception):
    pass


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Question(_Message):
    dag_id: str
    root: Path
    paths: tuple[Path, ...]
    source: bytes
    suggestions: tuple[Suggestion, ...]
    # Narrows the patch to these.
    chosen: frozenset[Edge] | None = None


class Examined(_Message):
    # The DAGs that the file makes now, which Airflow may not have seen yet.
    dag_ids: frozenset[str] = frozenset()
    lock: str | None = None
    # The suggestions that the file has outgrown.
    gone: frozenset[Edge] = frozenset()
    # The file with all the others added, or those chosen. Empty where there is nothing to add, or no safe patch.
    after: bytes = b""
    # Why there is no safe patch, as a clause.
    unsafe: str | None = None


def examine(question: Question) -> Examined:
    if not _places.acquire(blocking=False):
        raise BusyError("Weave is busy making other patches. Try again in a moment.")
    seconds = conf.getint("dag_processor", "dag_file_processor_timeout")
    try:
        answers, status = in_process(examine_here, question, seconds)
    finally:
        _places.release()
    if answers:
        return answers[0]
    if status is None:
        limit = f"{seconds} s, which is [dag_processor] dag_file_processor_timeout"
        return Examined(unsafe=f"trying one on its file took more than {limit}")
    return Examined(unsafe=f"the process that loaded its file ended early, with status {status}")


def _answer(question: Question) -> Examined:
    trial = trial_of(question.paths, question.root)
    try:
        dags = {dag.dag_id: dag for dag in trial.dags(question.source)}
    except UnsafeError:
        return Examined(unsafe="its file does not load on the API server")
    if question.dag_id not in dags:
        return Examined(unsafe="its file does not make this DAG on the API server")
    dag = dags[question.dag_id]
    edges = list(_still_apply(dag, question.suggestions))
    gone = frozenset(suggestion.edge for suggestion in question.suggestions).difference(edges)
    found = Examined(dag_ids=frozenset(dags), lock=why_locked(dag.tags, question.paths[0]), gone=gone)
    if not edges or gone & (question.chosen or frozenset()):
        return found
    try:
        return found.model_copy(update={"after": _patched(trial, question, edges)})
    except UnsafeError as error:
        return found.model_copy(update={"unsafe": str(error)})


def _still_apply(source: DAG, suggestions: Collection[Suggestion]) -> Iterator[Edge]:
    dag = Analyser(Warehouses((), offline=True)).analyse(read_dag(source, settings().operators))
    graph = Graph(dag.tasks)
    for suggestion in suggestions:
        edge = suggestion.edge
        if is_missing(edge, graph):
            writer, reader = (graph.tasks[task_id].analysis.tables for task_id in (edge.upstream, edge.downstream))
            # Where the tables cannot be followed from here, the scan knew more: it may have seen the task run.
            writes = writer.incomplete_reason or _holds(writer.writes | writer.makes, suggestion.table)
            if writes and (reader.incomplete_reason or _holds(reader.reads, suggestion.read_as or suggestion.table)):
                yield edge


def _holds(tables: Collection[Table], label: str) -> bool:
    """The scan could ask the warehouse which schema a bare name means, and how it compares letters."""
    wanted = label.lower()
    return any(
        table.label.lower() == wanted or (table.assumed and f".{wanted}".endswith(f".{table.name.lower()}"))
        for table in tables
    )


def _patched(trial: Trial, question: Question, edges: list[Edge]) -> bytes:
    patch = make_patch(trial, question.source, edges)
    if patch.unsafe:
        raise UnsafeError(patch.unsafe[question.dag_id])
    if question.chosen is None or question.chosen == set(edges):
        return patch.after
    # Narrowed in the way that the window showed it, so that what is written is what was reviewed.
    after = keeping(question.source, patch.after, edges, question.chosen)
    verify(trial, question.source, after, question.chosen)
    return after


def examine_here(question: Question) -> Iterator[Examined]:
    try:
        yield _answer(question)
    except Exception as error:  # noqa: BLE001
        yield Examined(unsafe=f"making it crashed ({type(error).__name__})")
