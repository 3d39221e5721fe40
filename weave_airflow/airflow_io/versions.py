"""The versions of Airflow that Weave is tested with. It installs beside later ones too, and is warier there."""

from __future__ import annotations

KNOWN = ("3.2", "3.3", "3.4")


def airflow_version() -> str:
    import airflow

    return airflow.__version__


def is_known() -> bool:
    return ".".join(airflow_version().split(".")[:2]) in KNOWN


def version_notice() -> str | None:
    if is_known():
        return None
    return (
        f"This Weave knows Airflow {KNOWN[0]} to {KNOWN[-1]}, and not {airflow_version()}. So its policy steps aside "
        "at the first error, and leaves the DAG as it was written: that DAG's tables are then not measured, and its "
        "runs wait for the next scan. Upgrade Weave."
    )
