"""Takes some of one DAG's dependencies out of a patch again, which needs no load of the file."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from weave_airflow.checks.order.suggestions import Edge


def keeping(before: bytes, after: bytes, edges: Sequence[Edge], chosen: Collection[Edge]) -> bytes:
    """A DAG's patch is one run of new lines, that ends with a line for each of `edges`. At least one is chosen."""
    old, new = before.splitlines(), after.splitlines()
    start = next((number for number, line in enumerate(old) if line != new[number]), len(old))
    added = [number for number in range(start, start + len(new) - len(old)) if b" >> " in new[number]]
    dropped = {number for number, edge in zip(added[-len(edges) :], edges, strict=True) if edge not in chosen}
    kept = b"".join(line for number, line in enumerate(after.splitlines(keepends=True)) if number not in dropped)
    return kept if after.endswith((b"\n", b"\r")) else kept.rstrip(b"\r\n")
