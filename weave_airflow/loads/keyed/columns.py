"""A keyed load as it is declared, and as it fits its target's columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from weave_airflow.loads.terms import InvalidLoadError
from weave_airflow.model.wording import quoted
from weave_airflow.sql.identifiers import TableName, quote

# The bookmark of a load that has none yet.
BEGINNING = datetime(1900, 1, 1, tzinfo=UTC)
# More than the hour that a local clock repeats in autumn.
OVERLAP = timedelta(hours=2)
# PostgreSQL's other types may have no equality (json), or one that misses changes (box, citext).
_EXACT = ("smallint", "integer", "bigint", "numeric", "real", "double", "boolean", "date", "time", "uuid", "jsonb")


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

    dialect: str
    name: str
    type: str
    # Its name in the working tables, where no name of the user's can meet one of Weave's.
    slot: str
    is_text: bool
    nullable: bool = True
    generated: bool = False

    @property
    def sql(self) -> str:
        return quote(self.name, self.dialect)

    def exact(self, value: str) -> str:
        """In a form that compares and sorts by what it holds, whatever its collation."""
        if self.dialect == "postgres":
            return value if self.type.startswith(_EXACT) else f'CAST({value} AS text) COLLATE "C"'
        return f'{value} COLLATE "binary"' if self.is_text else value


@dataclass(frozen=True, slots=True)
class Target:
    table: TableName
    fields: tuple[TargetColumn, ...]
    # Deleting a row does more than that, through a trigger or a foreign key.
    deletes_spread: bool = False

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
    target: Target
    # Those that the source gives, in the target's order. A load leaves the others alone.
    fields: tuple[TargetColumn, ...]
    primary: tuple[TargetColumn, ...]
    unique: tuple[tuple[TargetColumn, ...], ...]
    not_null: tuple[TargetColumn, ...]

    @classmethod
    def of(cls, target: Target, keys: Keys, given: Sequence[TargetColumn]) -> LoadPlan:
        declared = [field for name in keys.names for field in target.find([name], "The load")]
        if lacking := [field.name for field in declared if field not in given]:
            raise InvalidLoadError(f"The source does not give {quoted(lacking, 'or')}, which the load declares.")
        return cls(
            target,
            tuple(field for field in target.fields if field in given),
            target.find(keys.primary, "primary_key"),
            tuple(target.find(key, "A unique key") for key in keys.unique),
            target.find(keys.not_null, "not_null"),
        )

    @property
    def dialect(self) -> str:
        return self.target.table.dialect

    @property
    def values(self) -> tuple[TargetColumn, ...]:
        return tuple(field for field in self.fields if field not in self.primary)
