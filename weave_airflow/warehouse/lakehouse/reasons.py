"""Why a lakehouse table was not measured."""

from __future__ import annotations

from weave_airflow.warehouse.lakehouse.versions import VersionGoneError


def reason_for(error: Exception) -> str:
    """A library's own message may quote a signed URL or a value, so only its kind is given."""
    if isinstance(error, VersionGoneError):
        return "lists files that are missing"
    return f"could not be read ({type(error).__name__})"
