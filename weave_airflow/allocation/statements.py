"""The SQL of an allocation.

Each input is read once, into a temporary table, but for a source that only one statement needs. So every later
statement sees the same rows, whatever else is writing and whatever a filter does, and knows their columns by short
names that cannot clash: s0 for a column kept from the source, k0 for a denominator, t0 for a numerator, r0 for a
reach.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from weave_airflow.allocation.mapping import ColumnMapping
from weave_airflow.engines.arithmetic import Number
from weave_airflow.model.allocation import Role, Side
from weave_airflow.model.tables import Column
from weave_airflow.sql.identifiers import quote

SOURCE, DRIVERS, HIERARCHY, NODES, OWNERS, WEIGHTS, SHARES, STAGE = (
    f"weave_alloc_{name}"
    for name in ("source", "drivers", "hierarchy", "nodes", "owners", "weights", "shares", "stage")
)


def _numbered(letter: str, columns: Sequence[Column]) -> dict[str, Column]:
    return {f"{letter}{place}": column for place, column in enumerate(columns)}


class Statements:
    def __init__(self, mapping: ColumnMapping) -> None:
        self._mapping, self._dialect, self._arithmetic = mapping, mapping.writer.dialect, mapping.arithmetic
        self._by_dimension = mapping.allocation.by_dimension
        # Or, where it is not copied, its query in brackets.
        self.source = SOURCE
        self._kept = _numbered("s", mapping.columns(Side.SOURCE, *Role))
        self._targets = _numbered("t", mapping.columns(Side.DRIVER, Role.ALLOCATION_TARGET))
        self.keys = _numbered("k", mapping.columns(Side.DRIVER, Role.SOURCE_RELATION))
        self.values = {
            s: column for s, column in self._kept.items() if column in mapping.columns(Side.SOURCE, Role.VALUE)
        }
        self.reaches = _numbered("r", mapping.columns(Side.HIERARCHY, Role.REACH))
        [self.weight] = mapping.columns(Side.DRIVER, Role.SPLIT_VALUE)
        self._weighing = self._arithmetic.weighing(self.weight.type)
        # The weights of one group are shared among its targets. In a hierarchy, the owner is the assigned node.
        self._group = ["owner"] * self._by_dimension + list(self.keys)

    def copy(self, side: Side, rows: str) -> str:
        """`rows` is the table with its filter."""
        columns = self._mapping.columns
        if side is Side.SOURCE:
            named = self._kept | _numbered("k", columns(Side.DRIVER, Role.SOURCE_RELATION, within=side))
        elif side is Side.DRIVER:
            reaches = _numbered("r", columns(Side.HIERARCHY, Role.REACH, within=side))
            named = self.keys | self._targets | reaches | {"weight": self.weight}
        else:
            named = dict(self.reaches)
        named |= {str(role): c for role in (Role.NODE, Role.PARENT, Role.DRIVER_NAME) for c in columns(side, role)}
        listed = ", ".join(f"{quote(column.name, self._dialect)} AS {short}" for short, column in named.items())
        # Named apart, since an alias could stand in for a column of the same name that the filter misspells.
        plain = ", ".join(dict.fromkeys(quote(column.name, self._dialect) for column in named.values()))
        return f"SELECT {listed} FROM (SELECT {plain} FROM {rows}) AS given"

    def weights(self, assigned: str) -> str:
        """`assigned` joins each driver row `d` to the owners `a` that may reach it."""
        group = ", ".join([*self._group, *self._targets])
        weight = self._arithmetic.weight(self._weighing)
        rule = self._mapping.allocation.sign_rule
        of_sign = {"positive": "AND net > 0", "negative": "AND net < 0"}.get(rule, "")
        return f"""
            SELECT {group}, {"abs(net)" if rule == "absolute" else "net"} AS weight
            FROM (
                SELECT {group}, sum({weight}) AS net, sum(abs({weight})) AS gross
                FROM {DRIVERS} d {assigned} GROUP BY {group}
            ) AS summed
            WHERE {self._is_something("net")} {of_sign}"""

    def mixed_groups(self) -> str:
        """Those that have weights of both signs."""
        group = ", ".join(self._group)
        return f"SELECT {group} FROM {WEIGHTS} GROUP BY {group} HAVING min(weight) < 0 AND max(weight) > 0"

    def mixed_signs(self) -> str:
        """The first such group that is used by a source row, after the number of them."""
        group = ", ".join(self._group)
        node = [f"(SELECT node FROM {NODES} WHERE id = d.owner)"] * self._by_dimension
        return f"""
            SELECT count(*) OVER (), {", ".join([*node, *self.keys])}
            FROM ({self.mixed_groups()}) AS d
            WHERE ({group}) IN (SELECT {group} FROM {self._source()})
            ORDER BY {group} LIMIT 1"""

    def shares(self) -> str:
        """Each target's stretch of its group's total, from `after` up to `upto`. The last ends at exactly 1."""
        group, named = ", ".join(self._group), ", ".join([*self._group, *self._targets])
        order = ", ".join(f"{target} NULLS LAST" for target in self._targets)
        upto = self._arithmetic.share("running", "total")
        after = f"coalesce(lag(upto) OVER (PARTITION BY {group} ORDER BY place), 0)"
        return f"""
            SELECT {named}, place, upto, {after} AS after,
                CAST(upto AS double precision) AS quick_upto, CAST({after} AS double precision) AS quick_after,
                CAST(weight AS double precision) AS weight, CAST(total AS double precision) AS total
            FROM (
                SELECT {named}, place, weight, total, CASE WHEN place = places THEN 1 ELSE {upto} END AS upto
                FROM (
                    SELECT {named}, weight, row_number() OVER so_far AS place, sum(weight) OVER so_far AS running,
                        count(*) OVER every AS places, sum(weight) OVER every AS total,
                        sum(abs(weight)) OVER every AS gross
                    FROM {WEIGHTS}
                    WINDOW every AS (PARTITION BY {group}),
                        so_far AS (PARTITION BY {group} ORDER BY {order} ROWS UNBOUNDED PRECEDING)
                ) AS ranked
                WHERE {self._is_something("total")}
            ) AS cut"""

    def extra_matches(self) -> str:
        """Counts each source row once for every group that it matches beyond the first."""
        return f"SELECT count(*) - (SELECT count(*) FROM {SOURCE}) FROM {self._joined(self._source())} AND d.place = 1"

    def allocated(self, numbers: Mapping[str, Number]) -> str:
        """The result's rows, with its columns in order."""
        within_one = self._mapping.allocation.sign_rule != "warn"
        source, parts = self._arithmetic.parts(self._source(), numbers, within_one=within_one)
        kept = (
            f"CASE WHEN d.place IS NULL THEN s.{s} ELSE {parts[s]} END" if s in parts else f"s.{s}" for s in self._kept
        )
        columns = [*kept, *(f"d.{t}" for t in self._targets), "CASE WHEN d.place IS NULL THEN 0 ELSE 1 END"]
        return f"SELECT {', '.join(columns)} FROM {self._joined(source)}"

    def _source(self) -> str:
        if not self._by_dimension:
            return f"{self.source} s"
        return f"(SELECT s.*, o.owner FROM {self.source} s LEFT JOIN {OWNERS} o ON o.node = s.node) AS s"

    def _joined(self, source: str) -> str:
        return f"{source} LEFT JOIN {SHARES} d ON " + " AND ".join(f"d.{k} = s.{k}" for k in self._group)

    def _is_something(self, total: str) -> str:
        """In floating point 0.1 + 0.2 - 0.3 is not zero, and dividing by it would make parts of astronomical size."""
        noise = self._weighing.noise
        return f"abs({total}) > {noise} * gross" if noise else f"{total} <> 0"
