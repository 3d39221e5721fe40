"""Reads dbt's run results against its manifest."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from weave_airflow.model.dbt import DbtResults, Trouble

Json = Mapping[str, Any]
_BUILT = ("model", "seed", "snapshot")
_TESTS = ("test", "unit_test")
_STATUSES = {"fail": "fail", "warn": "warn", "error": "error", "partial success": "error"}
_WRITING = re.compile(r"\b(?:INSERT|UPDATE|MERGE|COPY|CALL|TABLE\s+\S+\s+AS)\b", re.IGNORECASE)
_VIEW = "CREATE OR REPLACE VIEW {} AS {}"
_TABLE = "CREATE OR REPLACE TABLE {} AS {}"
_APPEND = "INSERT INTO {} {}"
# By materialization, the statement that does the same to a relation, given a query of its parents.
_AS_SQL = {"view": _VIEW, "external": _VIEW, "incremental": _APPEND, "snapshot": _APPEND}


def statements_of(results: Sequence[Json], manifest: Json) -> dict[str, list[str]]:
    """What it did, as SQL, so that the engine's own rules say which table each name means.

    Each comes with the same around the node's compiled code, which tells the columns if it can be parsed.
    """
    nodes, found = _nodes(manifest), defaultdict[str, list[str]](list)
    for result in results:
        node = nodes.get(result["unique_id"], {})
        parents = ", ".join(dict.fromkeys(parent["relation_name"] for parent in _parents(node, nodes)))
        query = f"SELECT 1 FROM {parents}" if parents else "SELECT 1"
        code = result.get("compiled_code") or node.get("compiled_code") or "?"
        if node.get("resource_type") in _BUILT and result["status"] == "success" and node.get("relation_name"):
            form = _AS_SQL.get(node["config"]["materialized"], _TABLE)
            found[form.format(node["relation_name"], query)].append(_TABLE.format(node["relation_name"], code))
        elif node.get("resource_type") == "test" and result["status"] != "skipped" and parents:
            found[query].append(code)
            if node.get("relation_name"):  # where it stores its failures, which is not measured
                found[f"CREATE TABLE {node['relation_name']} (n int)"] = []
    return dict(found)


def writes_more(results: Sequence[Json], manifest: Json) -> bool:
    """Whether a node that ran has a hook that may write, or keeps its rows in a file."""
    nodes = (manifest["nodes"].get(result["unique_id"], {}) for result in results)
    return any(
        config.get("materialized") == "external"
        or any(
            _WRITING.search(hook.get("sql", "")) for key in ("pre-hook", "post-hook") for hook in config.get(key, ())
        )
        for config in (node.get("config", {}) for node in nodes)
    )


def results_of(results: Sequence[Json], manifest: Json) -> DbtResults:
    nodes = _nodes(manifest)
    statuses = {result["unique_id"]: result["status"] for result in results}
    skipped = {unique_id for unique_id, status in statuses.items() if status == "skipped"}
    children: dict[str, list[str]] = defaultdict(list)
    for unique_id, node in nodes.items():
        for parent in _depends_on(node):
            children[parent].append(unique_id)

    def trouble(result: Json) -> Trouble:
        unique_id = result["unique_id"]
        node, kind = nodes.get(unique_id, {}), unique_id.partition(".")[0]
        status = _STATUSES[result["status"]]
        # A test holds back what is made from the models that it looks at.
        waiting, below = _depends_on(node) if kind in _TESTS else [unique_id], set[str]()
        if kind == "unit_test":
            below.update(waiting)
        while waiting and status != "warn":
            found = set(children[waiting.pop()]) - below
            below |= found
            waiting.extend(found)
        return Trouble(
            unique_id,
            kind,
            node.get("name", unique_id),
            status,
            result.get("failures") if kind == "test" and status != "error" else None,
            tuple(_label(parent) for parent in _parents(node, nodes)) if kind in _TESTS else (),
            node.get("column_name"),
            tuple(sorted(nodes[each]["name"] for each in below & skipped if nodes[each]["resource_type"] in _BUILT)),
        )

    tests = {unique_id for unique_id in statuses if unique_id.partition(".")[0] in _TESTS}
    troubles = tuple(trouble(result) for result in results if result["status"] in _STATUSES)
    return DbtResults(len(tests - skipped), troubles, None, len(tests & skipped), frozenset(statuses.keys() - skipped))


def _nodes(manifest: Json) -> dict[str, Json]:
    return {**manifest["nodes"], **manifest.get("sources", {}), **manifest.get("unit_tests", {})}


def _depends_on(node: Json) -> list[str]:
    return list(node.get("depends_on", {}).get("nodes", ()))


def _parents(node: Json, nodes: Mapping[str, Json]) -> list[Json]:
    """An ephemeral model has no relation, and stands for its own parents."""
    found, seen, waiting = [], set(), _depends_on(node)
    while waiting:
        if (unique_id := waiting.pop(0)) not in seen and (parent := nodes.get(unique_id)):
            seen.add(unique_id)
            if parent.get("relation_name"):
                found.append(parent)
            else:
                waiting += _depends_on(parent)
    return found


def _label(node: Json) -> str:
    return f"{node['schema']}.{node.get('alias') or node.get('identifier') or node['name']}".removeprefix("main.")
