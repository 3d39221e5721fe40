"""The data files that pandas, polars, pyarrow and ObjectStoragePath read and write."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from weave_airflow.model.keys import DATA_FILE
from weave_airflow.observe.patching import after_call, around
from weave_airflow.observe.record import NEITHER, Record

if TYPE_CHECKING:
    pass

# What each library calls the argument that holds the path.
_NAMES = (
    "path",
    "path_or_buf",
    "filepath_or_buffer",
    "file",
    "source",
    "where",
    "base_dir",
    "output_file",
    "input_file",
)
# By module, what writes and what reads.
FUNCTIONS = {
    "pandas": (
        ("DataFrame.to_parquet", "core.generic.NDFrame.to_csv", "core.generic.NDFrame.to_json"),
        ("read_parquet", "read_csv", "read_json"),
    ),
    "polars": (
        tuple(
            f"{how}_{kind}" for how in ("DataFrame.write", "LazyFrame.sink") for kind in ("parquet", "csv", "ndjson")
        ),
        tuple(f"{how}_{kind}" for how in ("read", "scan") for kind in ("parquet", "csv", "ndjson")),
    ),
    "pyarrow.parquet": (("ParquetWriter.__init__",), ("read_table",)),
    "pyarrow.csv": (("write_csv",), ("read_csv",)),
    "pyarrow.dataset": (("write_dataset",), ()),
}


def note_path(
    record: Record, path: Any, *, is_written: bool, is_parquet: bool = False, options: Mapping[str, Any] | None = None
) -> None:
    """`path` may be an open file. What is neither, such as a buffer, is no file."""
    if hasattr(path, "storage_options"):  # ObjectStoragePath and its kin
        path, options = str(path), path.storage_options
    elif not isinstance(path, str | os.PathLike):
        path = getattr(path, "name", None)
    if not isinstance(path, str | os.PathLike):
        return
    # A local file has one name, however it was opened.
    uri = re.sub(r"^(?:file|local)://(?:[^/]*@)?(?=/)", "", os.fspath(path))
    if re.match(r"https?://|<std", uri) or not (is_written or is_parquet or re.search(DATA_FILE + "$", uri)):
        return
    from weave_airflow.observe.values import File

    uri = uri if "://" in uri else os.path.realpath(os.path.expanduser(uri))  # noqa: PTH111
    record.add_file(File(uri, is_written, is_parquet, dict(options or {})))


def _used(
    name: str, is_written: bool, record: Record, _: Any, arguments: tuple[Any, ...], named: dict[str, Any]
) -> None:
    if name.endswith("to_json") and not named.get("lines"):
        return
    given = arguments[name in ("write_csv", "write_dataset") :]
    path = given[0] if given else next((named[each] for each in _NAMES if each in named), None)
    if (system := getattr(named.get("filesystem"), "type_name", "local")) != "local" or hasattr(
        named.get("filesystem"), "protocol"
    ):
        # pandas passes one on to pyarrow, and has told of the file by then or will.
        record.suspect(f'it uses files on a "{system}" file system that Weave cannot open')
        return
    is_parquet = "parquet" in name.lower() or name == "read_table" or named.get("format") == "parquet"
    for each in path if isinstance(path, list) else [path]:
        note_path(record, each, is_written=is_written, is_parquet=is_parquet, options=named.get("storage_options"))


def watch(module: Any) -> None:
    for is_written, names in zip((True, False), FUNCTIONS[module.__name__], strict=True):
        for name in names:
            after_call(module, name, partial(_used, name, is_written))


def _opened(record: Record, path: Any, mode: str = "r", *rest: Any, **named: Any) -> None:
    if re.search(f"{DATA_FILE}$", str(path)):
        note_path(record, path, is_written="r" not in mode)
    elif "r" not in mode:
        record.suspect(NEITHER)


def _whole(mode: str, record: Record, path: Any, *rest: Any, **named: Any) -> None:
    _opened(record, path, mode)


def watch_object_storage(module: Any) -> None:
    """It tells the lineage collector of a copy or a move, and not of all of these."""
    around(module.ObjectStoragePath, "open", after=_opened)
    for name in ("read_bytes", "read_text", "write_bytes", "write_text"):
        around(module.ObjectStoragePath, name, after=partial(_whole, name[0]))
