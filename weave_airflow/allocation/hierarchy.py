"""The SQL that finds each node's owner: the nearest node, going up from itself, that has an assignment."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from weave_airflow.allocation.statements import HIERARCHY, NODES, OWNERS


def _blank(column: str) -> str:
    """A table that was loaded from a file has empty text where NULL is meant."""
    return f"coalesce(trim(CAST({column} AS text)), '') = ''"


_ASSIGNS = f"NOT {_blank('h.driver_name')} AND NOT {_blank('h.node')}"

NUMBERED_NODES = f"""
    WITH numbered AS (
        SELECT row_number() OVER (ORDER BY node) AS id, node, max(CASE WHEN {_ASSIGNS} THEN 1 ELSE 0 END) AS assigned
        FROM {HIERARCHY} h WHERE NOT {_blank("node")} GROUP BY node
    )
    SELECT DISTINCT n.id, n.node, n.assigned, p.id AS parent_id
    FROM numbered n JOIN {HIERARCHY} h ON h.node = n.node LEFT JOIN numbered p ON p.node = h.parent"""

TWO_PARENTS = f"SELECT node FROM {NODES} GROUP BY node HAVING count(*) > 1 ORDER BY node LIMIT 1"

# With one parent each, no way down from a root leads into a cycle.
NODE_OWNERS = f"""
    WITH RECURSIVE descent (id, owner) AS (
        SELECT id, CASE assigned WHEN 1 THEN id END FROM {NODES} WHERE parent_id IS NULL
        UNION ALL
        SELECT n.id, CASE n.assigned WHEN 1 THEN n.id ELSE descent.owner END
        FROM descent JOIN {NODES} n ON n.parent_id = descent.id
    )
    SELECT n.id, n.node, descent.owner FROM descent JOIN {NODES} n ON n.id = descent.id"""

# A node that no root leads to, and those above it. There is a cycle among them.
ROOTLESS = f"""
    WITH RECURSIVE ascent (id) AS (
        SELECT min(n.id) FROM {NODES} n LEFT JOIN {OWNERS} o ON o.id = n.id WHERE o.id IS NULL
        UNION
        SELECT n.parent_id FROM ascent JOIN {NODES} n ON n.id = ascent.id
    )
    SELECT n.id, n.parent_id, n.node FROM ascent JOIN {NODES} n ON n.id = ascent.id ORDER BY n.id"""


def contradictions(reaches: Collection[str], driver_names: str) -> Iterator[tuple[str, str]]:
    """Queries that should find nothing, each with what to say of its row. `driver_names` lists the known drivers."""
    yield (
        f"""SELECT node FROM {HIERARCHY} h WHERE {_ASSIGNS}
            GROUP BY node HAVING count(DISTINCT driver_name) > 1 ORDER BY node LIMIT 1""",
        'Its hierarchy gives the node "{}" more than one driver.',
    )
    yield (
        f"""SELECT node, driver_name FROM {HIERARCHY} h
            WHERE {_ASSIGNS} AND driver_name NOT IN ({driver_names}) ORDER BY node LIMIT 1""",
        'Its hierarchy gives the node "{}" the driver "{}", which its driver table does not have.',
    )
    if reaches:
        yield (
            f"""SELECT node FROM {HIERARCHY} WHERE {_blank("driver_name")}
                AND NOT ({" AND ".join(map(_blank, reaches))}) ORDER BY node LIMIT 1""",
            'Its hierarchy gives the node "{}" targets to reach, in a row with no driver.',
        )


def assigned(reaches: Collection[str]) -> str:
    """Joins a driver row `d` to each owner once, however many of that owner's rows reach it."""
    within = "".join(f" AND ({_blank(f'h.{reach}')} OR h.{reach} = d.{reach})" for reach in reaches)
    return f"""
        JOIN (
            SELECT DISTINCT n.id AS owner, n.node, h.driver_name
            FROM {NODES} n JOIN {HIERARCHY} h ON h.node = n.node WHERE {_ASSIGNS}
        ) AS a ON a.driver_name = d.driver_name
        WHERE EXISTS (SELECT 1 FROM {HIERARCHY} h WHERE h.node = a.node AND h.driver_name = a.driver_name{within})"""


def cycle_among(rootless: list[tuple[int, int, object]]) -> list[object]:
    """Takes the rows of ROOTLESS. Each node is followed by its parent, and the first comes again at the end."""
    parents = {node_id: parent for node_id, parent, _ in rootless}
    names = {node_id: name for node_id, _, name in rootless}
    places: dict[int, int] = {}
    node_id = rootless[0][0]
    while node_id not in places:
        places[node_id] = len(places)
        node_id = parents[node_id]
    return [names[each] for each in (*list(places)[places[node_id] :], node_id)]
