"""Runs a DAG file with a probe at every site, to learn what its names hold there. No reading of the text can tell."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst
from airflow.sdk import DAG, BaseOperator, TaskGroup

from weave_airflow.airflow_io.sdk import DagContext, MappedOperator, PlainXComArg
from weave_airflow.sync.patching.sites import Site, with_lines
from weave_airflow.sync.patching.trial import Trial

_PROBE = "__weave_probe__"


@dataclass(frozen=True, slots=True)
class Reference:
    """`name`, or `name[key]`, followed by some attributes."""

    name: str
    key: str | None = None
    attributes: str = ""


@dataclass(frozen=True, slots=True)
class Sight:
    """What a site can see of one DAG, at a moment when the wanted tasks exist."""

    site: Site
    # Inside the DAG's `with` block or `@dag` function.
    inside: bool
    # Best first.
    dag: tuple[Reference, ...]
    tasks: Mapping[str, Reference]


def look(
    trial: Trial, module: cst.Module, sites: Sequence[Site], wanted: Mapping[str, Collection[str]]
) -> dict[str, list[Sight]]:
    """Gives the sights of each DAG whose wanted tasks exist, in the order that the file runs."""
    written = set(re.findall(r"\w+", module.code))
    sights: dict[str, dict[int, Sight]] = {dag_id: {} for dag_id in wanted}
    visits: Counter[tuple[int, str]] = Counter()

    def probe(number: int) -> None:
        site, current = sites[number], DagContext.get_current()
        values = list(_values(site, sys._getframe(1).f_locals, written))
        in_reach: list[Any] = [current, *(value for _, value in values)]
        for dag in {id(value): value for value in in_reach if _is(value, DAG)}.values():
            if dag.dag_id not in wanted:
                continue
            visits[number, dag.dag_id] += 1
            if all(task_id in dag.task_dict for task_id in wanted[dag.dag_id]):
                sights[dag.dag_id][number] = _sight(site, dag, dag is current, values)

    calls = {site.block: [cst.parse_statement(f"{_PROBE}({number})")] for number, site in enumerate(sites)}
    trial.dags(with_lines(module, calls).bytes, {_PROBE: probe})
    # A site that is passed twice with one DAG is in the middle of building it, or of building the next.
    return {
        dag_id: [sight for number, sight in seen.items() if visits[number, dag_id] == 1]
        for dag_id, seen in sights.items()
    }


def _is(value: object, *kinds: type) -> bool:
    # isinstance asks a lazy proxy for its `__class__`, which would wake it.
    return issubclass(type(value), kinds)


def _values(site: Site, scope: Mapping[str, Any], written: Collection[str]) -> Iterator[tuple[Reference, Any]]:
    for name, value in list(scope.items()):
        if name in written:
            yield Reference(name), value
        elif isinstance(site.block, cst.Module):
            yield Reference("globals()", name), value
        if name in site.steady and _is(value, dict):
            yield from ((Reference(name, key), item) for key, item in value.items() if type(key) is str)


def _sight(site: Site, dag: DAG, inside: bool, values: Sequence[tuple[Reference, Any]]) -> Sight:
    direct, indirect = [], []
    tasks: dict[str, Reference] = {}
    for reference, value in sorted(values, key=lambda pair: (pair[0].key is not None, pair[0].name not in site.steady)):
        # What a TaskFlow call returns stands for its task in `>>`.
        node, way = (value.operator, ".operator.dag") if _is(value, PlainXComArg) else (value, ".dag")
        if node is dag:
            direct.append(reference)
        elif _is(node, BaseOperator, MappedOperator, TaskGroup) and node.has_dag() and node.dag is dag:
            indirect.append(Reference(reference.name, reference.key, way))
            if reference.name in site.steady and not _is(node, TaskGroup):
                tasks.setdefault(node.task_id, reference)
    return Sight(site, inside, (*direct, *indirect), tasks)
