"""What is wrong with an allocation's arguments. The rule reports these sentences, and the task refuses with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from weave_airflow.model.allocation import Allocation, Role, Side
from weave_airflow.model.wording import quoted
from weave_airflow.sql.conditions import not_a_condition
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.identifiers import folded, parse_table

STATUS = "alloc_status"
EMPTY = "its column mapping is empty"
SIGN_RULES = ("error", "warn", "positive", "negative", "absolute")
_SPLIT_ROLES = {
    Side.SOURCE: (Role.PASS_THROUGH, Role.VALUE),
    Side.DRIVER: (Role.SPLIT_VALUE, Role.SOURCE_RELATION, Role.ALLOCATION_TARGET),
}
_DIMENSION_ROLES = {
    Side.SOURCE: (*_SPLIT_ROLES[Side.SOURCE], Role.NODE),
    Side.DRIVER: (*_SPLIT_ROLES[Side.DRIVER], Role.DRIVER_NAME),
    Side.HIERARCHY: (Role.NODE, Role.PARENT, Role.DRIVER_NAME, Role.REACH),
}
# What the column of a role is called, and whether there may be several.
_NEEDED = {
    Role.VALUE: ("value to allocate", True),
    Role.SPLIT_VALUE: ("split value", False),
    Role.ALLOCATION_TARGET: ("numerator to say who receives", True),
    Role.SOURCE_RELATION: ("denominator to match source rows with drivers", True),
    Role.NODE: ("node in its {side} table", False),
    Role.PARENT: ("parent in its {side} table", False),
    Role.DRIVER_NAME: ("driver name in its {side} table", False),
}


def is_unfinished(allocation: Allocation) -> bool:
    return not allocation.columns and all(allocation.has(f"{side}_columns") for side in allocation.inputs)


def argument_faults(allocation: Allocation, dialect: Dialect) -> Iterator[str]:
    """Those that take no database to find."""
    for argument, wanted in allocation.malformed.items():
        yield f"Its {argument} must be {wanted}."
    if allocation.has("sign_rule") and allocation.sign_rule not in SIGN_RULES:
        yield f'Its sign_rule is "{allocation.sign_rule}", which is not among {quoted(SIGN_RULES)}.'
    for side in (*allocation.inputs, Side.RESULT):
        yield from _table_faults(allocation, side, dialect)
    for side, roles in (_DIMENSION_ROLES if allocation.by_dimension else _SPLIT_ROLES).items():
        # Of a hierarchy that is absent, it is enough to say so.
        is_absent = side is Side.HIERARCHY and side not in allocation.tables and allocation.has("hierarchy_table")
        if allocation.has(f"{side}_columns") and not is_absent:
            yield from _role_faults(allocation, side, roles)
    yield from _name_faults(allocation)
    for side, text in allocation.filters.items():
        if why := not_a_condition(text, dialect):
            yield broken_filter(side, why)


def overwrite_faults(tables: Mapping[Side, object]) -> Iterator[str]:
    """`tables` are equal where their names mean one table."""
    for side, table in tables.items():
        if side is not Side.RESULT and table == tables.get(Side.RESULT):
            yield f"Its result table is also its {side} table, so each run would change what the next one reads."


def broken_filter(side: Side, why: str) -> str:
    return f"Its {side} filter does not compile: {why.rstrip('.')}."


def missing_table(side: Side, name: str) -> str:
    return f'Its {side} table "{name}" does not exist.'


def _table_faults(allocation: Allocation, side: Side, dialect: Dialect) -> Iterator[str]:
    if side in allocation.tables:
        try:
            _ = parse_table(allocation.tables[side], dialect).sql
        except ValueError as error:
            yield f"Its {side}_table is wrong: {error}"
    elif allocation.has(f"{side}_table"):
        yield f"It has no {side} table. Name one in {side}_table."


def _role_faults(allocation: Allocation, side: Side, roles: tuple[Role, ...]) -> Iterator[str]:
    for name, given in allocation.columns.get(side, ()):
        if given not in roles:
            yield f'Its {side} column "{name}" has the role "{given}", which is not among {quoted(roles)}.'
    for role in roles:
        if role not in _NEEDED or (role is Role.SOURCE_RELATION and allocation.by_dimension):
            continue
        (what, several), names = _NEEDED[role], allocation.named(side, role)
        if not names:
            yield f'It has no {what.format(side=side)}. Give one of its {side} columns the role "{role}".'
        elif len(names) > 1 and not several:
            yield f'It has more than one {what.format(side=side)}: {quoted(sorted(names))}. Only one may be "{role}".'


def _name_faults(allocation: Allocation) -> Iterator[str]:
    def names(side: Side, *roles: Role) -> list[str]:
        return [folded(name) for name in allocation.named(side, *roles or Role)]

    keys, targets = names(Side.DRIVER, Role.SOURCE_RELATION), names(Side.DRIVER, Role.ALLOCATION_TARGET)
    if STATUS in (*names(Side.SOURCE), *names(Side.DRIVER)):
        yield f'It maps a column named "{STATUS}", which is the name of the column that it adds to its result.'
    for name in allocation.named(Side.SOURCE, Role.VALUE):
        if folded(name) in (*keys, *targets):
            yield f'Its value "{name}" is also used as a key. A value can be neither denominator nor numerator.'
    for name in allocation.named(Side.SOURCE, Role.PASS_THROUGH, Role.NODE):
        if folded(name) in targets:
            yield f'"{name}" is both kept from its source and a numerator, so its result would have two such columns.'
    for side in allocation.inputs:
        for name, times in Counter(names(side)).items():
            if times > 1:
                yield f'It maps the {side} column "{name}" more than once, in different letter case.'
