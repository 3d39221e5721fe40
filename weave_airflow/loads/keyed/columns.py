"""A keyed load as it is declared, and as it fits its target's columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from weave_airflow.loads.terms import InvalidLoadError
from weave_airflow.model.wording import quoted
from weave_airflow.sql.identifiers import TableName

if TYPE_CHECKING:
    from weave_airflow.engines.writing import Writer

# The bookmark of a load that has none yet.
BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)
# More than the hour that a local clock repeats in autumn.
OVERLAP = timedelta(hours=2)


@dataclass(frozen=True, slots=True)
class Keys:
    primary: tuple[str, ...]
    unique: tuple[tuple[str, ...], ...] = ()
    not_null: tuple[str, ...] = ()

    @classmethod
    def declared(cls, primary_key: object, unique_keys: object, not_null: object) -> Keys:
        if not isinstance(unique_keys, list | tuple) or any(isinstance(key, str) for key in unique_keys):
            # ["a", "b"] could be one key or two.
            raise ValueError(f'unique_keys must be a list of lists, such as [["a"], ["b", "c"]], not {unique_keys!r}.')
        unique = tuple(_names(key, "Each of unique_keys") for key in unique_keys)
        return cls(_names(primary_key, "primary_key"), unique, _names(not_null, "not_null") if not_null else ())

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.primary, *(name for key in self.unique for name in key), *self.not_null]))


def _names(value: object, argument: str) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) and name for name in names)):
        raise ValueError(f"{argument} must be a list of one or more column names, not {value!r}.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True, slots=True)
class TargetColumn:
    """A column of the target."""

    name: str
    # Its name, quoted.
    sql: str
    type: str
    # Its name in the working tables, where no name of the user's can meet one of Weave's.
    slot: str
    is_text: bool
    nullable: bool = True
    generated: bool = False


@dataclass(frozen=True, slots=True)
class Target:
    table: TableName
    fields: tuple[TargetColumn, ...]
    # Deleting a row does more than that, through a trigger or a foreign key.
    deletes_spread: bool = False

    @classmethod
    def described(cls, db: Writer, table: TableName) -> Target | None:
        if (columns := db.columns(table)) is None:
            return None
        facts = db.column_facts(table, columns)
        fields = (
            TargetColumn(c.name, db.quote(c.name), c.type or "", f"c{n}", *facts[c.name]) for n, c in enumerate(columns)
        )
        return cls(table, tuple(fields), db.deletes_spread(table))

    def find(self, names: Iterable[object], named_by: str) -> tuple[TargetColumn, ...]:
        """Letter case counts only where it tells two columns apart."""
        found: list[TargetColumn] = []
        for name in map(str, names):
            alike = [field for field in self.fields if field.name.casefold() == name.casefold()]
            fields = [field for field in alike if field.name == name] or alike
            if len(fields) != 1:
                raise InvalidLoadError(
                    f'{named_by} names the column {name!r}, which "{self.table.label}" does not have. '
                    f"It has {quoted([field.name for field in self.fields], most=30)}."
                )
            if fields[0] in found:
                raise InvalidLoadError(f'{named_by} names the column "{fields[0].name}" twice.')
            found += fields
        return tuple(found)


@dataclass(frozen=True, slots=True)
class LoadPlan:
    db: Writer
    target: Target
    # Those that the source gives, in the target's order. A load leaves the others alone.
    fields: tuple[TargetColumn, ...]
    primary: tuple[TargetColumn, ...]
    unique: tuple[tuple[TargetColumn, ...], ...]
    not_null: tuple[TargetColumn, ...]

    @classmethod
    def of(cls, db: Writer, target: Target, keys: Keys, given: Sequence[TargetColumn]) -> LoadPlan:
        declared = [field for name in keys.names for field in target.find([name], "The load")]
        if lacking := [field.name for field in declared if field not in given]:
            raise InvalidLoadError(f"The source does not give {quoted(lacking, 'or')}, which the load declares.")
        return cls(
            db,
            target,
            tuple(field for field in target.fields if field in given),
            target.find(keys.primary, "primary_key"),
            tuple(target.find(key, "A unique key") for key in keys.unique),
            target.find(keys.not_null, "not_null"),
        )

    def exact(self, field: TargetColumn, value: str) -> str:
        return self.db.exact(value, field.type, is_text=field.is_text)

    @property
    def values(self) -> tuple[TargetColumn, ...]:
        return tuple(field for field in self.fields if field not in self.primary)
