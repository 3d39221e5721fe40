"""A folder on a disk or in object storage. It uses only calls that take a name as it is, and not as a glob."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from airflow.sdk import ObjectStoragePath

_CHUNK = 1 << 20


class Folder:
    def __init__(self, path: ObjectStoragePath) -> None:
        self.path = path
        self._fs = path.fs
        self.is_local = path.protocol in ("", "file", "local")
        self._root = os.path.realpath(path.path) if self.is_local else self._fs._strip_protocol(path.path).rstrip("/")

    @classmethod
    def at(cls, location: object, argument: str) -> Folder:
        path = ObjectStoragePath(os.fspath(location)) if isinstance(location, str | Path) else location
        # A template that renders as nothing would otherwise mean the worker's own folder.
        if not isinstance(path, ObjectStoragePath) or not path.is_absolute():
            raise ValueError(f"{argument} must be an absolute path or a URL, not {location!r:.200}.")
        return cls(path)

    def beside(self, suffix: str) -> Folder:
        if not self.is_local and "/" not in self._root.strip("/"):
            raise ValueError(f'"{self.label}" is a whole bucket, so give rejects a folder somewhere else.')
        return Folder(self.path.with_name(self.path.name + suffix))

    @property
    def label(self) -> str:
        return self._root if self.is_local else f"{self.path.protocol}://{self._root.lstrip('/')}"

    def exists(self) -> bool:
        self._fs.invalidate_cache()
        return bool(self._fs.isdir(self._root))

    def is_file(self) -> bool:
        return bool(self._fs.isfile(self._root))

    def overlaps(self, other: Folder) -> bool:
        shorter, longer = sorted((f"{self.label.rstrip('/')}/", f"{other.label.rstrip('/')}/"), key=len)
        return longer.startswith(shorter)

    def files(self) -> dict[str, int | None]:
        """Each one's size, or None for a link or anything else that is no plain file."""
        if not self.exists():
            return {}
        if self.is_local:
            return dict(_walk(self._root, ""))
        found = self._fs.find(self._root, detail=True).items()
        # Some tools mark a folder with an empty object of its name.
        return {
            name[len(self._root) + 1 :]: info["size"]
            for name, info in found
            if info["type"] == "file" and name.startswith(f"{self._root}/") and not name.endswith("/")
        }

    def has_folder(self, name: str) -> bool:
        return bool(self._fs.isdir(self._at(name)))

    def same_bytes(self, name: str, other: Folder) -> bool:
        with self._open(name, "rb") as ours, other._open(name, "rb") as theirs:
            while chunk := ours.read(_CHUNK):
                if chunk != theirs.read(_CHUNK):
                    return False
            return not theirs.read(1)

    def copy(self, name: str, to: Folder, as_name: str) -> None:
        to._make_room(as_name)
        with self._open(name, "rb") as source, to._open(as_name, "wb") as copy:
            shutil.copyfileobj(source, copy, _CHUNK)

    def read(self, name: str) -> str | None:
        self._fs.invalidate_cache()
        try:
            return bytes(self._fs.cat_file(self._at(name))).decode()
        except FileNotFoundError:
            return None

    def write(self, name: str, text: str) -> None:
        self._make_room(name)
        self._fs.pipe_file(self._at(name), text.encode(errors="backslashreplace"))

    def move(self, name: str, to_name: str) -> None:
        """A reader finds the old file or the new one, and never part of one."""
        self._make_room(to_name)
        if self.is_local:
            Path(self._at(name)).replace(self._at(to_name))
        else:
            self._fs.cp_file(self._at(name), self._at(to_name))
            self.delete(name)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(self._at(name))

    def delete_folder(self, name: str) -> None:
        if self.is_local:
            with suppress(FileNotFoundError):
                shutil.rmtree(self._at(name))
        else:
            self._fs.invalidate_cache()
            for path in self._fs.find(self._at(name)):
                self._fs.rm_file(path)

    def names_in(self, name: str) -> list[str]:
        """The files directly in one of its folders."""
        self._fs.invalidate_cache()
        try:
            return [path.rpartition("/")[2] for path in self._fs.ls(self._at(name), detail=False)]
        except FileNotFoundError:
            return []

    def keep_as_private_as(self, other: Folder, name: str) -> None:
        """Makes one of its folders. In object storage, who may read is the bucket's to say."""
        if self.is_local and other.is_local:
            folder = Path(self._at(name))
            folder.mkdir(parents=True, exist_ok=True)
            ours, theirs = folder.stat(), Path(other._root).stat()
            # To the target, the members of another group are anyone.
            allowed = theirs.st_mode if ours.st_gid == theirs.st_gid else (theirs.st_mode & 0o7) * 0o11
            if beyond := ours.st_mode & ~allowed & 0o77:
                folder.chmod(ours.st_mode & ~beyond)

    def _at(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _open(self, name: str, mode: str) -> IO[bytes]:
        return self._fs.open(self._at(name), mode)  # type: ignore[no-any-return]

    def _make_room(self, name: str) -> None:
        if self.is_local:
            Path(self._at(name)).parent.mkdir(parents=True, exist_ok=True)


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, int | None]]:
    """fsspec's own passes over a folder that it cannot read, whose files a full load would then delete."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.stat().st_size if entry.is_file(follow_symlinks=False) else None
