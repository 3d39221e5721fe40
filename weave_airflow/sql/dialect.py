"""How one engine reads SQL, where engines differ. Each engine declares its own."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlglot

COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
ESCAPED = r"'(?:[^'\\]++|\\.|'')*+(?:'|\\?\Z)"
_DOLLARS = r"\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)"
STANDARD_STRINGS = re.compile(
    rf"""{COMMENT}|(?P<name>"[^"]*")|(?P<string>(?<=\b[Ee]){ESCAPED}|'(?:[^']++|'')*+(?:'|\Z)|{_DOLLARS})""", re.DOTALL
)
_PLAIN = r"'(?:[^']++|'')*+(?:'|\Z)"
# As r'\\' and q'[it's]'.
_RAW = r"(?<=\b[Rr])'[^']*'|(?<=\b[Qq])'(?:\[.*?\]|\{.*?\}|\(.*?\)|<.*?>|(?P<mark>\S).*?(?P=mark))'"
CAST_NULL = "CAST(NULL AS {})"
_DOUBLE_QUOTED = r'"(?:[^"\\]++|\\.|"")*+(?:"|\\?\Z)'
BACKSLASH_STRINGS = re.compile(
    rf"{COMMENT}|#[^\n]*|(?P<name>`[^`]*`)|(?P<string>{ESCAPED}|{_DOUBLE_QUOTED})", re.DOTALL
)
TRIPLE_STRINGS = re.compile(
    rf"""{COMMENT}|#[^\n]*|(?P<name>`[^`]*`)|(?P<string>(?P<q>'{{3}}|"{{3}}).*?(?:(?<!\\)(?P=q)|\Z)|{ESCAPED}|{_DOUBLE_QUOTED})""",
    re.DOTALL,
)
_ANY_STRINGS = re.compile(rf"{COMMENT}|(?P<name>`[^`]*`)|(?P<string>{ESCAPED}|{_DOLLARS})", re.DOTALL)


@dataclass(frozen=True, eq=False)
class Dialect:
    # As sqlglot calls it. Stored tables' ids depend on it.
    name: str
    title: str = ""
    # Its `strings`, where sqlglot's tokenizer does not say enough.
    quoting: re.Pattern[str] | None = None
    # The sqlglot dialect that quotes its names, where that is not its own.
    quotes_like: str | None = None
    # The same as `strings`, and what marks a parameter, for a condition that Weave puts into SQL of its own.
    condition_quotes: re.Pattern[str] = STANDARD_STRINGS
    parameter: str = r"(?<!\w)\$\d"
    # Respells such a condition, so that a misspelt name in it is an error.
    strictly: Callable[[str], str] = str
    # Respells an operator's argument as a table's name in SQL.
    table_argument: Callable[[str], str] = str
    most_name_bytes: int | None = None
    temporary_schema: str | None = None
    # A bare name is folded, to lower case unless it `folds_up`, and a quoted one is compared exactly.
    exact_names: bool = False
    folds_up: bool = False
    # One session can reach several catalogs, and a name with * in it several tables.
    wide_names: bool = True
    use_sets_catalog: bool = False
    # Where names are looked for once USE has chosen a catalog. None leaves that as it was.
    path_of_a_catalog: tuple[str, ...] | None = None
    # A table that is renamed without a schema moves to the session's.
    rename_moves: bool = False
    # An UPDATE, DELETE or MERGE may have a CTE for its target.
    writes_through_ctes: bool = False
    # A CTE sees itself and later ones without RECURSIVE.
    ctes_see_all: bool = False
    # It has VACUUM, ANALYZE, LOCK, GRANT and COMMENT in PostgreSQL's form.
    has_upkeep: bool = False
    # Functions without brackets, which the parser takes for columns.
    bare_functions: tuple[str, ...] = ()
    # A value of an INSERT may use the columns set before it.
    values_see_columns: bool = False
    # CREATE TABLE adds its query's columns to those that it lists.
    merges_columns: bool = False
    refuses_byte_order_mark: bool = False
    # A double-quoted name that is no column is a string.
    quotes_may_be_strings: bool = False
    # Its driver marks parameters with %.
    percent_parameters: bool = True
    # It converts no value unasked; or a column's type is only a hint.
    strict_types: bool = False
    typeless: bool = False
    # An empty value of the type {}, for a stub table. Without it, that has no types.
    typed_null: str | None = None
    # An INSERT that lists no columns must give a value for each.
    inserts_every_column: bool = False
    # A name that two of a query's tables have is an error.
    refuses_ambiguity: bool = False
    # A query can use an alias only in the places that the standard allows, or after it is given.
    aliases_in_order: bool = False
    # Finds the columns that its tables have, and that no catalogue lists.
    hidden_columns: str = "(?!)"
    # What goes before a string to make it a time, where it is not taken as one unasked.
    time_prefix: str = ""

    @cached_property
    def grammar(self) -> sqlglot.Dialect:
        """The DAG processor imports this module, and does without sqlglot."""
        import sqlglot

        return sqlglot.Dialect.get_or_raise(self.name)

    @cached_property
    def keeps_lower_case(self) -> bool:
        """Its grammar folds no name upwards."""
        from sqlglot import exp

        return self.grammar.normalize_identifier(exp.to_identifier("a")).name == "a"

    @cached_property
    def strings(self) -> re.Pattern[str]:
        """Finds comments, quoted names and strings. One quote that is misread would turn the rest inside out."""
        if self.quoting:
            return self.quoting
        rules = self.grammar.tokenizer_class
        comments = [COMMENT, *(f"{mark}[^\n]*" for mark in ("//", "#") if mark in rules.COMMENTS)]
        marks = (map(re.escape, each if isinstance(each, tuple) else (each, each)) for each in rules.IDENTIFIERS)
        names = [f"{start}[^{end}]*{end}" for start, end in marks]
        strings = [_RAW, ESCAPED if "\\" in rules.STRING_ESCAPES else _PLAIN, _DOLLARS]
        strings += [_DOUBLE_QUOTED] * ('"' in rules.QUOTES)
        either = "|".join
        return re.compile(f"{either(comments)}|(?P<name>{either(names)})|(?P<string>{either(strings)})", re.DOTALL)

    def quote(self, *parts: str | None) -> str:
        """Joins the parts of a name that are given."""
        return ".".join(_quoted(part, self.quotes_like or self.name) for part in parts if part)

    def fold(self, bare: str) -> str:
        """Gives a name without quotes as the catalogue has it. Only ASCII letters are folded."""
        if not self.exact_names:
            return bare
        return re.sub("[A-Za-z]+", lambda letters: letters[0].upper() if self.folds_up else letters[0].lower(), bare)

    def literal(self, text: str) -> str:
        from sqlglot import exp

        return exp.Literal.string(text).sql(self.grammar)

    def spelt(self, sql: str) -> str:
        """Respells a piece of Weave's own, which is written as for DuckDB."""
        return _transpiled(sql, self.name)

    def cast(self, sql: str, kind: str) -> str:
        """`kind` is DuckDB's name for the type."""
        return self.spelt(f"CAST(_a_ AS {kind})").replace("_a_", sql)

    def name_key(self, name: str) -> str:
        """Is equal for two names that mean one thing."""
        return name if self.exact_names else name.lower()


GENERIC = Dialect("", quoting=_ANY_STRINGS)


@lru_cache(maxsize=4096)
def _quoted(name: str, dialect: str) -> str:
    from sqlglot import exp

    return exp.to_identifier(name, quoted=True).sql(dialect)


@lru_cache(maxsize=4096)
def _transpiled(sql: str, dialect: str) -> str:
    import sqlglot

    return sqlglot.transpile(sql, read="duckdb", write=dialect or None)[0]
