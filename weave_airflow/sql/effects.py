"""The tables that a parsed statement reads, and what it does to others."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.statement import Action, Effect, Name, Statement

# By a part of what each finds, which is much faster to look for.
_VOLATILE = {
    "uuid": "uuid",
    "time": r"\w_timestamp\b|\b(current_time|localtime(stamp)?)\b",
    "date": r"\b(getdate|sysdate)\b",
    "rand": r"\brand(om)?\b",
    "now": r"\bnow\b",
    "nextval": r"\bnextval\b",
}
# Built-in functions that the parser has no node for, and that touch no table.
_BUILT_IN = re.compile(
    r"pg_|regexp_|array_|jsonb?_(agg|array|build|each|extract|object|p[aor]|set|strip|t[oy]|insert|contains|length|valid)"
    r"|(string_(agg|to_array|to_table)|to_(char|date|number|timestamp|jsonb?|hex|ascii|reg\w+|tsvector|tsquery)"
    r"|make_(date|time|timestamp|timestamptz|interval)|(next|set|curr)val|sleep|version|now|lastval|timezone|row"
    r"|(clock|statement|transaction)_timestamp|txid_current"
    r"|last_insert_(row)?id|(total_)?changes|sqlite_version|julianday|unixepoch|total|typeof|found_rows|row_count"
    r"|read_(csv(_auto)?|parquet|(nd)?json(_auto)?))$"
)
# Said of a tree that has been read: all its names are in lower case, so there is no need to search it for others.
IS_LOWER = "is_lower"
_CHANGING = (exp.DML, exp.TruncateTable, exp.Into)
_UNDERSTOOD = (exp.Query, exp.Values, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.TruncateTable, exp.Copy)


class _NotFollowedError(Exception):
    pass


def name_of(table: exp.Table, dialect: Dialect, offset: int = 0) -> Name:
    parts = [part for part in (table.args.get(key) for key in ("catalog", "db", "this")) if part]
    if not all(isinstance(part, exp.Identifier) for part in parts):
        raise _NotFollowedError
    first, last = parts[0].meta.get("start"), parts[-1].meta.get("end")
    span = None if first is None or last is None else (first - offset, last + 1 - offset)
    catalog, schema, name = ["", "", *(_normalized(part, dialect) for part in parts)][-3:]
    return Name(catalog, schema, name, span, bool(table.alias))


def _normalized(identifier: exp.Identifier, dialect: Dialect) -> str:
    is_folded = identifier.name.islower() and dialect.keeps_lower_case
    return (identifier if is_folded else dialect.grammar.normalize_identifier(identifier)).name


def read_tree(tree: exp.Expr, text: str, offset: int, dialect: Dialect) -> Statement:
    if isinstance(tree, exp.Use):
        return _use(tree, text, dialect)
    reader = _Reader(dialect, offset)
    try:
        return reader.read(tree, text)
    except _NotFollowedError:
        words = " ".join(
            re.findall(r"[A-Za-z]+", text[:60])[: 2 if text[:4].upper() in ("CREA", "ALTE", "DROP") else 1]
        )
        return Statement(text, incomplete_reason=f"Weave cannot follow its {words.upper()} statement", opaque=True)


def _use(tree: exp.Use, text: str, dialect: Dialect) -> Statement:
    kind, name = tree.text("kind").upper(), name_of(tree.this, dialect)
    if kind in ("WAREHOUSE", "ROLE"):
        return Statement(text, changes_role=kind == "ROLE")
    if kind == "CATALOG" or (not name.schema and kind != "SCHEMA" and dialect.use_sets_catalog):
        return Statement(text, catalog=name.name, search_path=dialect.path_of_a_catalog)
    return Statement(text, search_path=(name.name,), catalog=name.schema or None)


class _Reader:
    def __init__(self, dialect: Dialect, offset: int) -> None:
        self._dialect = dialect
        self._offset = offset
        self._effects: list[Effect] = []
        # Table nodes that are a statement's target, or an alias of it, and so not read.
        self._not_read: set[int] = set()

    def read(self, tree: exp.Expr, text: str) -> Statement:
        if isinstance(tree, exp.Create):
            self._create(tree)
        elif isinstance(tree, exp.Alter):
            self._alter(tree)
        elif isinstance(tree, exp.Drop) and tree.kind in ("TABLE", "VIEW"):
            for table in tree.args.get("tables") or [tree.this, *tree.expressions]:
                self._note(Action.DROP, table, conditional=bool(tree.args.get("exists")))
        elif not isinstance(tree, _UNDERSTOOD):
            raise _NotFollowedError

        tables, functions, incomplete, is_lower = [], [], None, True
        for node in (nodes := [tree]):
            if isinstance(node, exp.Identifier):
                is_lower = is_lower and node.name.islower()
                continue
            nodes += node.iter_expressions()
            if isinstance(node, exp.Table):
                tables.append(node)
            elif isinstance(node, exp.Anonymous):
                functions.append(node)
            elif isinstance(node, _CHANGING):
                self._change(node)
        tree.meta[IS_LOWER] = is_lower
        reads, calls = [], [call for each in functions if (call := _unseen_function(each, tree))]
        for table in tables:
            if id(table) in self._not_read or table.find_ancestor(exp.Lock, exp.Hint) or self._is_cte(table):
                continue
            if isinstance(table.this, exp.Identifier):
                name = name_of(table, self._dialect, self._offset)
                if table.find_ancestor(exp.Reference, exp.LikeProperty):
                    self._effects.append(Effect(Action.NEED, name))
                elif "*" in name.name and self._dialect.wide_names:
                    incomplete = incomplete or "it reads tables by a wildcard"
                elif not (name.span and text[name.span[0]] == "'" and re.search("[./]", name.name)):  # a file
                    reads.append(name)
            elif (
                not isinstance(table.this, exp.Func | exp.Var | exp.Literal)
                or "Identifier" in type(table.this).__name__
            ):
                incomplete = incomplete or "it picks a table as it runs"
        return Statement(
            text,
            reads=tuple(reads),
            effects=tuple(self._effects),
            incomplete_reason=incomplete or next(map(_calling, calls), None),
            calls=() if incomplete else tuple(calls),
            has_odd_call=bool(functions),
            volatile=_is_volatile(text.lower()),
            names_only=isinstance(tree, exp.TruncateTable),
            columns_only=isinstance(tree, exp.Create) and self._effects[-1].action is not Action.CREATE_FILLED,
        )

    def _note(self, action: Action, target: exp.Expr, **details: bool) -> None:
        table = target.this if isinstance(target, exp.Schema) else target
        if not isinstance(table, exp.Table):
            raise _NotFollowedError
        # The parser takes the TOP of a DELETE for its table.
        if self._dialect.writes_through_ctes and (self._is_cte(table) or table.name.upper() == "TOP"):
            raise _NotFollowedError
        self._not_read.add(id(table))
        name = name_of(table, self._dialect, self._offset)
        temporary = details.get("temporary", False) or bool(table.this.args.get("temporary"))
        self._effects.append(Effect(action, name, temporary, details.get("conditional", False)))

    def _create(self, tree: exp.Create) -> None:
        if tree.kind == "INDEX":
            self._note(Action.NEED, tree.this.args["table"])
            return
        if tree.kind not in ("TABLE", "VIEW"):
            raise _NotFollowedError
        properties = {type(p): p for p in tree.args["properties"].expressions} if tree.args.get("properties") else {}
        if exp.PartitionedOfProperty in properties:
            self._note(Action.NEED, properties[exp.PartitionedOfProperty].this)
        temporary = exp.TemporaryProperty in properties
        if tree.args.get("replace"):
            self._note(Action.DROP, tree.this, temporary=temporary, conditional=True)
        no_data = exp.WithDataProperty in properties and properties[exp.WithDataProperty].args.get("no")
        no_data = no_data or (tree.kind == "TABLE" and _gives_no_rows(tree.expression))
        if tree.kind == "VIEW" and exp.MaterializedProperty not in properties:
            action = Action.CREATE_VIEW
        else:
            action = (
                Action.CREATE_FILLED if (tree.expression or tree.args.get("clone")) and not no_data else Action.CREATE
            )
        self._note(action, tree.this, temporary=temporary, conditional=bool(tree.args.get("exists")))

    def _alter(self, tree: exp.Alter) -> None:
        if tree.kind not in ("TABLE", "VIEW"):
            raise _NotFollowedError
        conditional = bool(tree.args.get("exists"))
        for change in tree.actions:
            if isinstance(change, exp.AlterRename):
                self._note(Action.RENAME, tree.this, conditional=conditional)
                self._not_read.add(id(change.this))
                new, old = name_of(change.this, self._dialect), self._effects[-1].table
                if not new.schema and not self._dialect.rename_moves:
                    new = Name(old.catalog, old.schema, new.name)
                self._effects[-1] = replace(self._effects[-1], renamed_to=new)
            elif isinstance(change, exp.ColumnDef | exp.AlterColumn | exp.RenameColumn) or (
                isinstance(change, exp.Drop) and change.kind == "COLUMN"
            ):
                self._note(Action.ALTER, tree.this, conditional=conditional)
            elif isinstance(change, exp.AddConstraint | exp.AlterSet | exp.Drop):
                self._not_read.update(map(id, change.args.get("tables") or ()))
                self._note(Action.NEED, tree.this, conditional=conditional)
            else:
                raise _NotFollowedError

    def _change(self, node: exp.Expr) -> None:
        if isinstance(node, exp.TruncateTable):
            for table in node.expressions:
                self._note(
                    Action.DELETE_SOME if node.args.get("partition") else Action.EMPTY,
                    table,
                    conditional=bool(node.args.get("exists")),
                )
        elif isinstance(node, exp.Into):
            if not node.find(exp.Parameter):
                self._note(Action.CREATE_FILLED, node.this, temporary=bool(node.args.get("temporary")))
        elif isinstance(node, exp.Copy):
            if node.args.get("kind") and not (isinstance(node.this, exp.Table) and isinstance(node.this.this, exp.Var)):
                self._note(Action.WRITE, node.this)
        elif isinstance(node.parent, exp.When):
            return  # a branch of MERGE
        elif isinstance(node, exp.Delete):
            where = node.args.get("where")
            whole = where is None or where.this == exp.true()
            partial = not whole or node.args.get("using") or node.args.get("limit") or node.find(exp.Join)
            for table in self._targets(node, node.args.get("tables") or [node.this]):
                self._note(Action.DELETE_SOME if partial else Action.EMPTY, table)
        elif isinstance(node, exp.Update):
            named = [change.this.table for change in node.expressions if isinstance(change.this, exp.Column)]
            joined = [t for join in node.this.args.get("joins") or () if (t := join.this).alias_or_name in named]
            own = [] if joined and all(named) and node.this.alias_or_name not in named else [node.this]
            for table in self._targets(node, [*own, *joined]):
                self._note(Action.WRITE, table)
        else:
            whole = node.args.get("overwrite") and not node.find(exp.Partition)
            self._note(Action.OVERWRITE if whole else Action.WRITE, node.this)

    def _targets(self, node: exp.Expr, named: list[exp.Table]) -> Iterator[exp.Table]:
        """A target may be given as the alias of a table in the statement's FROM."""
        for table in named:
            self._not_read.add(id(table))
            same = (
                other
                for other in node.find_all(exp.Table)
                if other is not table
                and not table.db
                and not table.alias
                and other.alias_or_name == table.name
                and other.find_ancestor(exp.Select, exp.Delete, exp.Update) is node
            )
            yield next(same, table)

    def _is_cte(self, table: exp.Table) -> bool:
        """A CTE is seen by the statement and by later CTEs, and by itself only if it is recursive."""
        if table.db or not isinstance(table.this, exp.Identifier):
            return False
        child: exp.Expr = table
        inside = None
        while (node := child.parent) is not None:
            if isinstance(node, exp.With):
                inside = child.index
            elif isinstance(ctes := node.args.get("with_"), exp.With):
                sees_all = child is not ctes or ctes.recursive or self._dialect.ctes_see_all
                visible = ctes.expressions if sees_all else ctes.expressions[:inside]
                if any(self._is_same(cte.args["alias"].this, table.this) for cte in visible):
                    return True
            child = node
        return False

    def _is_same(self, one: exp.Identifier, other: exp.Identifier) -> bool:
        return one.args == other.args or self._folded(one) == self._folded(other)

    def _folded(self, identifier: exp.Identifier) -> str:
        return self._dialect.grammar.normalize_identifier(identifier.copy()).name


def _is_volatile(text: str) -> bool:
    return any(re.search(pattern, text) for part, pattern in _VOLATILE.items() if part in text)


def _gives_no_rows(query: exp.Expr | None) -> bool:
    """The usual ways to copy a table's columns alone."""
    query = query.unnest() if query else None
    if not isinstance(query, exp.Select):
        return False
    limit, where = query.args.get("limit"), query.args.get("where")
    if isinstance(limit, exp.Limit) and limit.expression == exp.Literal.number(0):
        return True
    never = where is not None and where.this.sql() in ("FALSE", "0", "1 = 0", "0 = 1", "1 = 2")
    return never and not query.find(exp.AggFunc)


def _unseen_function(call: exp.Anonymous, tree: exp.Expr) -> Name | None:
    """A function may read or write anything. One that only computes a column of a written table is let pass."""
    parent = call.parent
    schema = parent.this.name if isinstance(parent, exp.Dot) and parent.expression is call else ""
    if isinstance(parent, exp.Table):
        schema = parent.db
    if schema.lower() in ("pg_catalog", "safe", "net") or (not schema and _BUILT_IN.match(call.name.lower())):
        return None
    bare_select = isinstance(tree, exp.Query) and not tree.args.get("into")
    if schema or isinstance(parent, exp.Table | exp.TableFromRows) or bare_select:
        return Name("", schema, call.name)
    return None


def _calling(call: Name) -> str:
    return f"it calls the function {call.schema + '.' if call.schema else ''}{call.name}, whose tables Weave cannot see"
