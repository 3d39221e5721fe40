"""Finds a patch that adds some dependencies to a DAG file, and proves by loading it that it does nothing else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import libcst as cst

from weave_airflow.checks.order.suggestions import Edge
from weave_airflow.sync.patching.lines import Addition, LineWriter
from weave_airflow.sync.patching.probe import look
from weave_airflow.sync.patching.sites import Block, find_sites, with_lines
from weave_airflow.sync.patching.trial import Shape, Trial, UnsafeError, shape_of


@dataclass(frozen=True, slots=True)
class Patch:
    before: bytes
    after: bytes
    edges: tuple[Edge, ...]
    # By DAG id, why it has no safe patch. A DAG gets all of its edges or none.
    unsafe: Mapping[str, str]

    @property
    def added(self) -> tuple[Edge, ...]:
        return tuple(edge for edge in self.edges if edge.dag_id not in self.unsafe)


def make_patch(trial: Trial, source: bytes, edges: Collection[Edge]) -> Patch:
    by_dag: dict[str, list[Edge]] = defaultdict(list)
    for edge in dict.fromkeys(edges):
        by_dag[edge.dag_id].append(edge)
    try:
        after, unsafe = _Search(trial, source, by_dag).run()
    except UnsafeError as error:
        after, unsafe = source, dict.fromkeys(by_dag, str(error))
    return Patch(source, after, tuple(dict.fromkeys(edges)), unsafe)


def verify(trial: Trial, source: bytes, after: bytes, edges: Collection[Edge]) -> None:
    """Raises UnsafeError unless `after` adds these dependencies and does nothing else."""
    _verify(trial, source, shape_of(trial.dags(source)), after, edges)


class _Search:
    def __init__(self, trial: Trial, source: bytes, edges: Mapping[str, Sequence[Edge]]) -> None:
        self._trial, self._source, self._edges = trial, source, edges
        self._module = _parse(source)
        self._before = shape_of(trial.dags(source))

    def run(self) -> tuple[bytes, dict[str, str]]:
        """The patched source, and why each DAG that it leaves out has no safe patch."""
        ways = self._ways()
        best = {dag_id: additions[0] for dag_id, additions in ways.items() if additions}
        unsafe = {dag_id: "no line of its file can reach both of the tasks" for dag_id in ways if dag_id not in best}
        # One load settles the usual case, however many DAGs the file makes.
        if len(best) > 1:
            with suppress(UnsafeError):
                return self._verified(best), unsafe
        after, kept = self._source, dict[str, Addition]()
        for dag_id in best:
            for addition in ways[dag_id]:
                try:
                    after = self._verified(kept | {dag_id: addition})
                except UnsafeError as error:
                    unsafe.setdefault(dag_id, str(error))
                else:
                    kept[dag_id] = addition
                    unsafe.pop(dag_id, None)
                    break
        return after, unsafe

    def _ways(self) -> dict[str, list[Addition]]:
        wanted = {
            dag_id: {task_id for edge in edges for task_id in (edge.upstream, edge.downstream)}
            for dag_id, edges in self._edges.items()
        }
        sights = look(self._trial, self._module, find_sites(self._module), wanted)
        writer = LineWriter(self._module)
        return {dag_id: writer.ways(edges, sights[dag_id]) for dag_id, edges in self._edges.items()}

    def _verified(self, additions: Mapping[str, Addition]) -> bytes:
        blocks: dict[Block, list[cst.BaseStatement]] = defaultdict(list)
        for addition in additions.values():
            blocks[addition.block] += addition.statements
        after = with_lines(self._module, blocks).bytes
        edges = [edge for dag_id in additions for edge in self._edges[dag_id]]
        _verify(self._trial, self._source, self._before, after, edges)
        return after


def _verify(trial: Trial, source: bytes, before: Shape, after: bytes, edges: Collection[Edge]) -> None:
    expected, found = before.plus(edges), shape_of(trial.dags(after))
    if found.tasks != expected.tasks:
        raise UnsafeError("the file then makes other DAGs or tasks")
    if found.edges != expected.edges:
        raise UnsafeError("other dependencies would change with them")
    if changed := expected.differing_fields(found):
        # A field made from the clock or by chance also differs between two loads of the untouched file.
        changed -= before.differing_fields(shape_of(trial.dags(source)))
    if changed:
        dag_id, task_id, field = min(changed)
        raise UnsafeError(f'"{field}" of "{task_id or dag_id}" would change with them')


def _parse(source: bytes) -> cst.Module:
    try:
        module = cst.parse_module(source)
    except (cst.ParserSyntaxError, SyntaxError, ValueError) as error:
        raise UnsafeError("Weave cannot parse its file") from error
    if module.bytes != source:
        raise UnsafeError("Weave cannot keep the formatting of its file")
    return module
