"""Parquet, CSV and JSON-lines files. Paths that differ only in a date are one dataset."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from urllib.parse import SplitResult, unquote, urlsplit

from weave_airflow.engines.interface import Engine
from weave_airflow.model.keys import DATA_FILE
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect

_SAME_STORE = {"s3a": "s3", "s3n": "s3", "gcs": "gs", "abfs": "abfss", "local": "file", "": "file"}
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", r"(?:0[1-9]|1[0-2])", r"(?:0[1-9]|[12]\d|3[01])"
_TIME = r"(?:[T_ -]?\d\d(?:[:_-]?\d\d){1,2}(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?|[T/]\d\d)"
_DATE = re.compile(
    rf"(?:(?:manual|scheduled|backfill|asset_triggered)__{_YEAR}-[\d:T.+-]+\d(?:_[A-Za-z\d]{{8}})?"
    rf"|(?<!\d){_YEAR}(?:(?P<mark>[-_/.]?){_MONTH}(?P=mark){_DAY}{_TIME}?|[-_/]{_MONTH})"
    rf"|year={_YEAR}(?:/(?:month|day|hour)=\d\d?)+)(?!\d)"
)
_ID = re.compile(r"[\da-f]{8}(?:-?[\da-f]{4}){3}-?[\da-f]{12}")


def dataset_of(uri: str) -> Table:
    """Takes a local path too. A URI's user, password and query are left out."""
    parts = urlsplit(uri) if "://" in uri else SplitResult("", "", uri, "", "")
    store = (
        f"{_SAME_STORE.get(parts.scheme, parts.scheme)}://{parts.netloc.rpartition('@')[2].removeprefix('localhost')}"
    )
    *folders, name = _DATE.sub("{date}", _ID.sub("{id}", posixpath.normpath(parts.path))).split("/")
    # It is called by its name and folder, and the partitions between them.
    while len(folders) > 1 and re.search(r"[{=]", folders[-1]):
        name = f"{folders.pop()}/{name}"
    return Table(ENGINE.name, store + "/".join(folders[:-1]), "", "/".join((*filter(None, folders[-1:]), name)))


class _Files(Engine):
    def table_of(self, asset: SplitResult) -> Table | None:
        is_data = re.search(f"{DATA_FILE}$", asset.path) and asset.scheme not in ("http", "https")
        return dataset_of(unquote(asset.geturl())) if is_data else None

    def measured_as(self, uri: str, extra: Mapping[str, object]) -> str | None:
        """An asset's name need not be a real place, so only one on this machine, or with a connection, is looked at."""
        parts = urlsplit(uri)
        if not self.table_of(parts):
            return None
        if parts.scheme in ("", "file"):
            return unquote(parts.path) if parts.netloc in ("", "localhost") and parts.path.startswith("/") else None
        conn_id, host = extra.get("conn_id"), parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{conn_id}@{host}{unquote(parts.path)}" if conn_id else None


ENGINE = _Files(Dialect("files"), measure=f"{__name__}.profiler:FilesProfiler", has_sql=False)
