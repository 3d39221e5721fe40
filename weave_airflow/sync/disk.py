"""Whether a DAG file may be changed, and replacing it so that no reader sees a part."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Collection
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

LOCK_TAG = "weave:locked"


def is_writable(file: Path) -> bool:
    """The mode counts too: the system lets root write to anything, but a read-only file was made so on purpose."""
    real = file.resolve()
    anyone = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    return all(os.access(path, os.W_OK) and path.stat().st_mode & anyone for path in (real, real.parent))


def replace(file: Path, contents: bytes) -> None:
    real = file.resolve()
    # The DAG processor reads only `.py` files and archives.
    descriptor, name = tempfile.mkstemp(dir=real.parent, prefix=".weave-", suffix=".tmp")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(contents)
            stream.flush()
            os.fsync(descriptor)
        if real.exists():
            _take_on_attributes(draft, real)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def replace_source(file: Path, contents: bytes) -> None:
    replace(file, contents)
    # Python trusts bytecode whose source has the same size and was changed in the same second.
    for path in {file, file.resolve()}:
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()


def _take_on_attributes(draft: Path, original: Path) -> None:
    status = original.stat()
    # Only root may give a file away, but any member of its group may keep that.
    with suppress(PermissionError):
        os.chown(draft, -1, status.st_gid)
        os.chown(draft, status.st_uid, -1)
    shutil.copystat(original, draft)
    draft.touch()


def why_locked(tags: Collection[str], file: Path | None) -> str | None:
    if LOCK_TAG in tags:
        return f'it is tagged "{LOCK_TAG}"'
    return "its file or folder is not writable" if file and file.is_file() and not is_writable(file) else None
