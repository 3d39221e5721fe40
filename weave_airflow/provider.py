"""What Airflow's provider discovery reads. It runs while Airflow is being imported, so it imports none of Airflow."""

from __future__ import annotations

from typing import Any

from weave_airflow.settings import SECTION, Settings, default_text


def get_provider_info() -> dict[str, Any]:
    types: dict[object, str] = {bool: "boolean", int: "integer"}
    options = {
        name: {
            "description": field.description,
            "version_added": None,
            "type": types.get(field.annotation, "string"),
            "example": None,
            "default": default_text(name),
        }
        for name, field in Settings.model_fields.items()
    }
    return {
        "package-name": "weave-airflow",
        "name": "Weave",
        "description": "Says what is wrong with a deployment's DAGs, and what it could not check.",
        "cli": ["weave_airflow.cli.main.airflow_commands"],
        "db-managers": ["weave_airflow.db.manager.WeaveDBManager"],
        "config": {SECTION: {"description": "Settings of Weave, the DAG monitor.", "options": options}},
    }
