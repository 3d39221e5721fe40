"""Which files a folder load manages. A name here is a path inside the folder, with forward slashes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

# Where files wait inside the target until all have been copied. No file key reaches it.
WAITING_ROOM = ".weave-incoming"
# Where loads of a folder in object storage claim their turn.
CLAIMS = ".weave-turns"


def stays_inside(name: str) -> bool:
    parts = name.split("/")
    return not ({"", ".", ".."} & set(parts) or "\\" in name or "\0" in name or parts[0] in (WAITING_ROOM, CLAIMS))


def folders_above(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts))]


@dataclass(frozen=True, slots=True)
class FileKey:
    globs: tuple[str, ...]

    @classmethod
    def declared(cls, file_key: object) -> FileKey:
        globs = [file_key] if isinstance(file_key, str) else file_key
        if not (
            isinstance(globs, list | tuple) and globs and all(isinstance(g, str) and stays_inside(g) for g in globs)
        ):
            raise ValueError(f'file_key must be globs inside the folder, such as ["**/*.csv"], not {file_key!r}.')
        return cls(tuple(globs))

    def matches(self, name: str) -> bool:
        return stays_inside(name) and any(_matches(name.split("/"), glob.split("/")) for glob in self.globs)


def _matches(parts: Sequence[str], glob: Sequence[str]) -> bool:
    if not parts or not glob:
        return not parts and not glob
    if glob[0] == "**":
        return len(glob) == 1 or any(_matches(parts[depth:], glob[1:]) for depth in range(len(parts)))
    return fnmatchcase(parts[0], glob[0]) and _matches(parts[1:], glob[1:])
