"""Why a lakehouse table was not measured."""

from __future__ import annotations

from weave_airflow.engines.versions import VersionGoneError


def reason_for(error: Exception) -> str:
    """A library's own message may quote a signed URL or a value, so only its kind is given."""
    if isinstance(error, VersionGoneError):
        return "lists files that are missing"
    return unreadable(type(error).__name__)


def unreadable(kind: str) -> str:
    return f"could not be read ({kind})"


def needs_extra(extra: str) -> str:
    return f"cannot be read until you install weave-airflow[{extra}]"
