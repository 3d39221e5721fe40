"""Operators that share amounts out by weights. See docs/allocation.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import BaseOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from weave_airflow.engines.writing import Writer


class _AllocationOperator(BaseOperator):
    """Its arguments are validated as it runs, so that a DAG with a faulty one still imports and can be reported on."""

    weave_map: ClassVar[dict[str, Any]]
    template_fields: Sequence[str] = (
        *("conn_id", "source_table", "driver_table", "result_table", "source_columns", "driver_columns"),
        *("sign_rule", "source_filter", "driver_filter", "append", "weave_map"),
    )
    template_fields_renderers: ClassVar[dict[str, str]] = {"source_filter": "sql", "driver_filter": "sql"}
    _writer: Writer | None = None

    def __init__(
        self,
        *,
        conn_id: str,
        source_table: str,
        driver_table: str,
        result_table: str,
        source_columns: Mapping[str, str] | None = None,
        driver_columns: Mapping[str, str] | None = None,
        sign_rule: str = "error",
        source_filter: str | None = None,
        driver_filter: str | None = None,
        append: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.source_table, self.driver_table, self.result_table = source_table, driver_table, result_table
        # Airflow renders a dict alone, and Weave reads a dict alone.
        self.source_columns, self.driver_columns = _as_dict(source_columns), _as_dict(driver_columns)
        self.source_filter, self.driver_filter = source_filter, driver_filter
        self.sign_rule, self.append = sign_rule, append

    def execute(self, context: Context) -> dict[str, int]:
        from weave_airflow.airflow_io.definitions.allocation import read_allocation
        from weave_airflow.allocation.allocating import allocate, refuse
        from weave_airflow.allocation.arguments import EMPTY, is_unfinished
        from weave_airflow.engines.connections import writing

        by_dimension = self.weave_map["allocation"] == "dimension"
        allocation = read_allocation(lambda name: getattr(self, name), by_dimension=by_dimension)
        refuse(f"Its {argument} still holds a template." for argument in allocation.unknown)
        if is_unfinished(allocation):
            refuse([f"{EMPTY.capitalize()}."])
        try:
            with writing(self.conn_id) as self._writer:
                counts = allocate(self._writer, allocation)
        finally:
            self._writer = None
        self.log.info("%d source rows became %d, of which %d are unallocated. The totals tie out.", *counts.values())
        return counts

    def on_kill(self) -> None:
        if self._writer:
            self._writer.cancel()


class AllocationSplitOperator(_AllocationOperator):
    """Shares each source row's values among the targets of the driver rows that match it, by their weights.

    :param source_columns: each column's role: `value` or `pass_through`.
    :param driver_columns: each column's role: `split_value`, `source_relation` or `allocation_target`.
    :param sign_rule: for weights of both signs: `error`, `warn`, `positive`, `negative` or `absolute`.
    :param append: add to the result table, in place of replacing its rows.
    """

    weave_map: ClassVar[dict[str, Any]] = {
        "allocation": "split",
        "reads": ["source_table", "driver_table"],
        "replaces": "result_table",
        "appends_if": "append",
    }


class AllocationWithDimensionOperator(_AllocationOperator):
    """Shares each source row's values by the driver that a hierarchy assigns to its node, or to the nearest above it.

    It takes the arguments of `AllocationSplitOperator`, with one source column as `node` and one driver column as
    `driver_name`.

    :param hierarchy_columns: each column's role: `node`, `parent`, `driver_name` or `reach`.
    """

    weave_map: ClassVar[dict[str, Any]] = {
        **AllocationSplitOperator.weave_map,
        "allocation": "dimension",
        "reads": ["source_table", "driver_table", "hierarchy_table"],
    }
    template_fields: Sequence[str] = (*_AllocationOperator.template_fields, "hierarchy_table", "hierarchy_columns")

    def __init__(
        self, *, hierarchy_table: str | None = None, hierarchy_columns: Mapping[str, str] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.hierarchy_table, self.hierarchy_columns = hierarchy_table, _as_dict(hierarchy_columns)


def _as_dict(columns: Any) -> Any:
    return dict(columns) if isinstance(columns, Mapping) else columns
