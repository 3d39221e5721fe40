"""Loads that stop bad data before it lands. docs/loads.md is their manual."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowNotFoundException

from weave_airflow.airflow_io.running import call_with_context
from weave_airflow.loads.folder.file_key import FileKey
from weave_airflow.loads.keyed.columns import BEGINNING, OVERLAP, Keys
from weave_airflow.loads.run_policy import conf_of, leave, run_is_tolerant
from weave_airflow.loads.sentences import account
from weave_airflow.loads.terms import Attempt, InvalidLoadError, Limits, Terms, switch, waivers
from weave_airflow.model.load import LoadResult, Note, TaskOutcome

if TYPE_CHECKING:
    from datetime import datetime
    from os import PathLike

    from airflow.sdk import Context, ObjectStoragePath

    from weave_airflow.engines.writing import Writer

    Location = str | PathLike[str] | ObjectStoragePath


class _LoadOperator(BaseOperator):
    def __init__(
        self,
        *,
        source: Any,
        deletes: Any,
        incremental: bool = False,
        max_delete_percent: float | None = 5,
        max_update_percent: float | None = 20,
        stability_min_rows: int = 1_000_000,
        fault_tolerant: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # "false" from a template would be true.
        if not isinstance(incremental, bool) or not isinstance(fault_tolerant, bool | None):
            raise ValueError("incremental must be True or False, and fault_tolerant True, False or None.")
        if deletes is not None and not incremental:
            raise ValueError("deletes is for an incremental load. A full one deletes whatever its source lacks.")
        self.source = source
        self.deletes = deletes
        self.incremental = incremental
        self.limits = Limits(max_delete_percent, max_update_percent, stability_min_rows)
        self.fault_tolerant = fault_tolerant

    def _load(self, context: Context, terms: Terms, attempt: Attempt) -> LoadResult:
        raise NotImplementedError

    def execute(self, context: Context) -> dict[str, Any]:
        ti, conf = context["ti"], conf_of(context)
        attempt = Attempt(ti.dag_id, ti.task_id, ti.run_id, -1 if ti.map_index is None else ti.map_index)
        try:
            tolerant = run_is_tolerant(context) if self.fault_tolerant is None else self.fault_tolerant
            waived = any(pattern.fullmatch(self.task_id) for pattern in waivers(conf))
            result = self._load(context, Terms(self.limits, tolerant, waived, switch(conf, "dry_run")), attempt)
        except InvalidLoadError as error:
            leave(context, Note(TaskOutcome.INVALID))
            raise AirflowFailException(str(error)) from error.__cause__
        if result.refused and not result.dry_run:
            leave(context, Note(TaskOutcome.FAILED, result))
            # Another try would meet the same gate.
            raise AirflowFailException(account(result, self.task_id))
        (self.log.warning if result.rejects or result.breaches else self.log.info)("%s", account(result, self.task_id))
        if result.dry_run:
            # Or the DAGs that wait for them would start.
            self.outlets = []
        return leave(context, Note(TaskOutcome.WITH_REJECTS if result.rejects else TaskOutcome.SUCCEEDED, result))


class KeyedLoadOperator(_LoadOperator):
    """Brings a table into line with a query or a DataFrame, in one transaction, if the change passes every gate."""

    weave_map: ClassVar = {
        "load": "keyed",
        "sql": ["source", "deletes"],
        "replaces": "target_table",
        "appends_if": "incremental",
    }
    template_fields = ("conn_id", "target_table", "source", "deletes", "incremental", "weave_map")
    template_ext = (".sql",)
    template_fields_renderers = {"source": "sql", "deletes": "sql"}  # noqa: RUF012
    # So that the UI shows the SQL with the bookmark that it ran with.
    overwrite_rtif_after_execution = True

    def __init__(
        self,
        *,
        conn_id: str,
        target_table: str,
        source: str | Callable[..., Any],
        primary_key: Sequence[str],
        unique_keys: Sequence[Sequence[str]] = (),
        not_null: Sequence[str] = (),
        deletes: str | Callable[..., Any] | None = None,
        bookmark_column: str | None = None,
        bookmark_overlap: timedelta = OVERLAP,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=source, deletes=deletes, **kwargs)
        if not (isinstance(bookmark_overlap, timedelta) and bookmark_overlap >= timedelta(0)):
            raise ValueError(f"bookmark_overlap must be a timedelta of zero or more, not {bookmark_overlap!r}.")
        if bookmark_column is not None and not (self.incremental and isinstance(bookmark_column, str)):
            raise ValueError("bookmark_column must be one column's name, and is for an incremental load.")
        self.bookmark_column = bookmark_column
        self.bookmark_overlap = bookmark_overlap
        self.conn_id = conn_id
        self.target_table = target_table
        self.declared_keys = Keys.declared(primary_key, unique_keys, not_null)
        self._templates: dict[str, str] = {}
        self._db: Writer | None = None

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, context: Context, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        """The bookmark is known only once the target is locked, so the SQL is rendered again then.

        This is the method that a mapped task shares. Left to itself, it would also call a callable source.
        """
        if parent is self:
            given = {name: getattr(self, name) for name in ("source", "deletes")}
            template_fields = [name for name in template_fields if not callable(given.get(name))]
            # Text that came from XCom is data, and is among those seen.
            self._templates = {n: v for n, v in given.items() if isinstance(v, str) and id(v) not in seen_oids}
            context = _with_bookmark(context, BEGINNING)
        super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)

    def _load(self, context: Context, terms: Terms, attempt: Attempt) -> LoadResult:
        from weave_airflow.engines.connections import writing
        from weave_airflow.loads.keyed.load import KeyedLoad, load

        source, deletes = (partial(self._read, name, context) for name in ("source", "deletes"))
        declared = KeyedLoad(
            self.target_table,
            self.declared_keys,
            source,
            self.incremental,
            None if self.deletes is None else deletes,
            self.bookmark_column,
            self.bookmark_overlap,
        )
        with ExitStack() as stack:
            try:
                self._db = stack.enter_context(writing(self.conn_id))
            except (AirflowNotFoundException, ValueError) as error:
                raise InvalidLoadError(str(error)) from None
            stack.callback(setattr, self, "_db", None)
            result = load(self._db, declared, terms, attempt)
            if self._db is None:
                raise AirflowException("The task was told to stop, so nothing was changed.")
        return result

    def _read(self, name: str, context: Context, bookmark: datetime) -> Any:
        context = _with_bookmark(context, bookmark)
        if name in self._templates:
            setattr(self, name, self.render_template(self._templates[name], context))
        given = getattr(self, name)
        return call_with_context(given, context) if callable(given) else given

    def on_kill(self) -> None:
        # Airflow goes on with the task afterwards, and there may be no statement to cancel just now.
        db, self._db = self._db, None
        if db:
            db.cancel()


def _with_bookmark(context: Context, bookmark: datetime) -> Any:
    return {**context, "bookmark": bookmark}


class FolderLoadOperator(_LoadOperator):
    """Brings the files of a folder that match a file key into line with a staging folder, if that passes every gate."""

    weave_map: ClassVar = {"load": "folder"}
    template_fields = ("source", "target", "file_key", "deletes", "rejects", "weave_map")

    def __init__(
        self,
        *,
        source: Location,
        target: Location,
        file_key: str | Sequence[str],
        deletes: Sequence[str] | None = None,
        rejects: Location | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(source=source, deletes=deletes, **kwargs)
        FileKey.declared(file_key)
        self.target = target
        self.file_key = file_key
        self.rejects = rejects

    def _load(self, context: Context, terms: Terms, attempt: Attempt) -> LoadResult:
        from weave_airflow.loads.folder.folders import Folder
        from weave_airflow.loads.folder.load import FolderLoad, load

        try:
            source, target = Folder.at(self.source, "source"), Folder.at(self.target, "target")
            rejects = target.beside("_rejects") if self.rejects is None else Folder.at(self.rejects, "rejects")
            key = FileKey.declared(self.file_key)
            if not isinstance(self.deletes, list | tuple | None):
                raise ValueError(f"deletes must be a list of paths inside the target, not {self.deletes!r:.80}.")
        except ValueError as error:
            raise InvalidLoadError(str(error)) from None
        return load(FolderLoad(source, target, rejects, key, self.incremental, self.deletes or ()), terms, attempt)
