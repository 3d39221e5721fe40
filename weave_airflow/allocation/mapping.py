"""An allocation's mapping, held against the columns that its tables really have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from weave_airflow.allocation.arguments import STATUS
from weave_airflow.engines.arithmetic import Arithmetic
from weave_airflow.engines.writing import Writer
from weave_airflow.model.allocation import Allocation, Role, Side
from weave_airflow.model.tables import Column
from weave_airflow.sql.identifiers import folded

Shape = tuple[Column, ...]


@dataclass(frozen=True, slots=True)
class Misfit:
    sentence: str
    side: Side
    column: str


def find(name: str, shape: Shape) -> Column | None:
    """Matches in any letter case, unless that leaves a choice."""
    alike = [column for column in shape if folded(column.name) == folded(name)]
    return alike[0] if len(alike) == 1 else next((column for column in alike if column.name == name), None)


@dataclass(frozen=True, slots=True)
class ColumnMapping:
    allocation: Allocation
    writer: type[Writer]
    # A table that does not exist, or whose columns are not known, is left out.
    shapes: Mapping[Side, Shape]

    def columns(self, side: Side, *roles: Role, within: Side | None = None) -> list[Column]:
        """Those that one side's mapping gives these roles, in its own table or in another."""
        shape = self.shapes.get(within or side, ())
        return [column for name in self.allocation.named(side, *roles) if (column := find(name, shape))]

    def result(self) -> Shape:
        values = self.columns(Side.SOURCE, Role.VALUE)
        kept = [
            Column(column.name, self.arithmetic.type_of_parts(column.type)) if column in values else column
            for column in self.columns(Side.SOURCE, *Role)
        ]
        return (*kept, *self.columns(Side.DRIVER, Role.ALLOCATION_TARGET), Column(STATUS, "integer"))

    def compared(self) -> list[tuple[Side, Column, Side, Column]]:
        """Every pair of columns that it joins on."""
        source, driver, hierarchy = Side.SOURCE, Side.DRIVER, Side.HIERARCHY
        named = self.allocation.named
        names = [(source, name, driver, name) for name in named(driver, Role.SOURCE_RELATION)]
        names += [(hierarchy, name, driver, name) for name in named(hierarchy, Role.REACH)]
        for side, role, its_role in (
            (source, Role.NODE, Role.NODE),
            (hierarchy, Role.PARENT, Role.NODE),
            (driver, Role.DRIVER_NAME, Role.DRIVER_NAME),
        ):
            names += [
                (side, one, hierarchy, other) for one in named(side, role) for other in named(hierarchy, its_role)
            ]
        found = [(a, find(x, self.shapes.get(a, ())), b, find(y, self.shapes.get(b, ()))) for a, x, b, y in names]
        return [(a, x, b, y) for a, x, b, y in found if x and y]

    def misfits(self) -> Iterator[Misfit]:
        yield from self._missing()
        for side, what, column in self._numbers():
            if not (self.arithmetic.number_of(column.type) or self.arithmetic.is_untyped(column.type)):
                yield Misfit(f'Its {what} "{column.name}" is not numeric: it is {column.type}.', side, column.name)
        for side, one, other_side, other in self.compared() if self.writer.dialect.strict_types else ():
            families = {self.arithmetic.family_of(column.type) for column in (one, other)}
            if len(families - {None}) > 1:
                text = (
                    f'Its {side} column "{one.name}" is {one.type}, and cannot be matched with its {other_side} column'
                )
                yield Misfit(f'{text} "{other.name}", which is {other.type}.', side, one.name)
        if self.allocation.append and Side.RESULT in self.shapes:
            yield from self._unappendable()
        elif Side.RESULT in self.shapes and not find(STATUS, self.shapes[Side.RESULT]):
            yield Misfit(self.not_its_own(), Side.RESULT, STATUS)

    def not_its_own(self) -> str:
        return (
            f'Its result table "{self.allocation.tables[Side.RESULT]}" has other columns than the result, and Weave '
            "changes only a table that is as Weave made it. Check the name, or drop the table yourself."
        )

    def untyped(self) -> list[str]:
        """The columns that must hold numbers, and whose types do not say whether they do."""
        return [column.name for _, _, column in self._numbers() if self.arithmetic.is_untyped(column.type)]

    def fits(self, existing: Shape) -> bool:
        """Whether a table can stay as it is and take the result."""

        def alike(one: Column | None, other: Column) -> bool:
            if one is None or one.name != other.name:
                return False
            number = self.arithmetic.number_of(other.type)
            if number:
                return number == self.arithmetic.number_of(one.type)
            return (one.type or "").lower() == (other.type or "").lower()

        wanted = self.result()
        return len(existing) == len(wanted) and all(alike(find(column.name, existing), column) for column in wanted)

    def _numbers(self) -> Iterator[tuple[Side, str, Column]]:
        for side, role, what in ((Side.SOURCE, Role.VALUE, "value"), (Side.DRIVER, Role.SPLIT_VALUE, "split value")):
            yield from ((side, what, column) for column in self.columns(side, role))

    def _missing(self) -> Iterator[Misfit]:
        named = self.allocation.named
        wanted = [(side, "mapped column", name) for side in self.allocation.inputs for name in named(side, *Role)]
        wanted += [(Side.SOURCE, "denominator", name) for name in named(Side.DRIVER, Role.SOURCE_RELATION)]
        wanted += [(Side.DRIVER, "reach", name) for name in named(Side.HIERARCHY, Role.REACH)]
        for (side, name), what in {(side, name): what for side, what, name in wanted}.items():
            if side in self.shapes and not find(name, self.shapes[side]):
                table = self.allocation.tables[side]
                yield Misfit(f'Its {what} "{name}" is not a column of its {side} table "{table}".', side, name)

    def _unappendable(self) -> Iterator[Misfit]:
        table, values = self.allocation.tables[Side.RESULT], self.columns(Side.SOURCE, Role.VALUE)
        for column in self.result():
            there = find(column.name, self.shapes[Side.RESULT])
            if there is None:
                yield Misfit(f'It appends to "{table}", which has no column "{column.name}".', Side.RESULT, column.name)
            elif any(value.name == column.name for value in values) and not self.arithmetic.keeps(
                there.type, column.type
            ):
                text = f'It appends to "{table}", whose column "{there.name}" is {there.type}'
                yield Misfit(f"{text} and would not keep its parts as they are.", Side.RESULT, there.name)

    @property
    def arithmetic(self) -> Arithmetic:
        return self.writer.arithmetic
