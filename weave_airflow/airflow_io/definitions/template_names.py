"""The template names that Airflow 3 does not always give."""

# A run that has no logical date lacks these.
DATED = frozenset(
    "ds ds_nodash ts ts_nodash ts_nodash_with_tz logical_date data_interval_start data_interval_end "  # noqa: SIM905
    "task_instance_key_str prev_data_interval_start_success prev_data_interval_end_success".split()
)
# Each with what takes its place.
REMOVED = {
    "execution_date": "logical_date",
    "next_execution_date": "data_interval_end",
    "next_ds": "data_interval_end | ds",
    "next_ds_nodash": "data_interval_end | ds_nodash",
    "prev_execution_date": "prev_data_interval_start_success",
    "prev_execution_date_success": "prev_data_interval_start_success",
    "prev_ds": "prev_data_interval_start_success | ds",
    "prev_ds_nodash": "prev_data_interval_start_success | ds_nodash",
    "yesterday_ds": "macros.ds_add(ds, -1)",
    "yesterday_ds_nodash": "(logical_date - macros.timedelta(days=1)) | ds_nodash",
    "tomorrow_ds": "macros.ds_add(ds, 1)",
    "tomorrow_ds_nodash": "(logical_date + macros.timedelta(days=1)) | ds_nodash",
    "triggering_dataset_events": "triggering_asset_events",
}


def recurs(timetable: str) -> bool:
    return not timetable.endswith(("NullTimetable", "OnceTimetable"))


def is_dateless(timetable: str) -> bool:
    """Goes by the name of its class."""
    return timetable.endswith(("AssetTriggeredTimetable", "AssetOrTimeSchedule", "PartitionedAssetTimetable"))


def why_undefined(name: str) -> str | None:
    """Explains a name that the template's context lacked, where Airflow's lacks it too."""
    if name in REMOVED:
        return f'Its template uses "{name}", which Airflow 3 removed. Write {{{{ {REMOVED[name]} }}}} in its place.'
    if name in DATED:
        return (
            f'Its template uses "{name}", which a run that an asset starts does not have. Use dag_run.run_after, or '
            "give it a default."
        )
    return None
