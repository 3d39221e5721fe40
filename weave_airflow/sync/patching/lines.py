"""The lines that add dependencies to one DAG, and the site for them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

import libcst as cst

from weave_airflow.checks.order.suggestions import Edge
from weave_airflow.sync.patching.probe import Reference, Sight
from weave_airflow.sync.patching.sites import Block

# Airflow has no public way to ask for the DAG being built, so this is the last resort.
_CONTEXT_IMPORT = cst.parse_statement("from airflow.sdk.definitions._internal.contextmanager import DagContext")


@dataclass(frozen=True, slots=True)
class Addition:
    block: Block
    statements: tuple[cst.BaseStatement, ...]


def _may_meet_other_dags(sight: Sight) -> bool:
    """Also DAGs that no load here shows: those of another file, or of a list that grows."""
    return sight.site.shared or not (sight.inside or sight.dag[0].key or sight.dag[0].name in sight.site.steady)


class LineWriter:
    """Writes in the manner of one file."""

    def __init__(self, module: cst.Module) -> None:
        code = module.code
        self._module = module
        self._single_quotes = code.count("'") > code.count('"')
        taken = set(re.findall(r"\w+", code))
        self._spare_name = next(name for n in count(1) if (name := f"this_dag_{n}".removesuffix("_1")) not in taken)

    def ways(self, edges: Sequence[Edge], sights: Sequence[Sight]) -> list[Addition]:
        """Best first: the end of the DAG's own block, of the block that names it, then the last places to see it."""
        named = [sight for sight in sights if sight.dag and not sight.inside]
        ranked = [
            *[sight for sight in sights if sight.inside][-1:],
            *[sight for sight in named if sight.dag[0].name in sight.site.own and sight.dag[0].key is None][:1],
            *named[:-3:-1],
        ]
        return [
            self._addition(edges, sight, guarded=guarded)
            for sight in {sight.site.block: sight for sight in ranked}.values()
            for guarded in ((True,) if _may_meet_other_dags(sight) else (False, True))
        ]

    def _addition(self, edges: Sequence[Edge], sight: Sight, *, guarded: bool) -> Addition:
        dag = self._expression(sight.dag[0]) if sight.dag else self._spare_name

        def task(task_id: str) -> str:
            if task_id in sight.tasks:
                return self._expression(sight.tasks[task_id])
            return f"{dag}.get_task({self._literal(task_id)})"

        lines = [f"{task(edge.upstream)} >> {task(edge.downstream)}" for edge in edges]
        if guarded:
            lines = ["\n    ".join([f"if {dag}.dag_id == {self._literal(edges[0].dag_id)}:", *lines])]
        # Parsed on their own, the lines take their indentation and line ends from the file that they are put in.
        statements = [cst.parse_statement(line) for line in lines]
        if not sight.dag:
            naming = cst.parse_statement(f"{dag} = DagContext.get_current()")
            statements[:0] = [_CONTEXT_IMPORT, naming.with_changes(leading_lines=[cst.EmptyLine(indent=False)])]
        return Addition(sight.site.block, tuple(statements))

    def _expression(self, reference: Reference) -> str:
        key = "" if reference.key is None else f"[{self._literal(reference.key)}]"
        return f"{reference.name}{key}{reference.attributes}"

    def _literal(self, text: str) -> str:
        literal = repr(text)
        if not self._single_quotes and literal.startswith("'") and '"' not in text:
            literal = f'"{literal[1:-1]}"'
        return literal.encode(self._module.encoding, "backslashreplace").decode(self._module.encoding)


def keeping(before: bytes, after: bytes, edges: Sequence[Edge], chosen: Collection[Edge]) -> bytes:
    """A DAG's patch is one run of new lines, that ends with a line for each of `edges`. At least one is chosen."""
    old, new = before.splitlines(), after.splitlines()
    start = next((number for number, line in enumerate(old) if line != new[number]), len(old))
    added = [number for number in range(start, start + len(new) - len(old)) if b" >> " in new[number]]
    dropped = {number for number, edge in zip(added[-len(edges) :], edges, strict=True) if edge not in chosen}
    kept = b"".join(line for number, line in enumerate(after.splitlines(keepends=True)) if number not in dropped)
    return kept if after.endswith((b"\n", b"\r")) else kept.rstrip(b"\r\n")
