"""Writes the reference pages that come from the code. `make docs` runs it."""

from pathlib import Path

from weave_airflow.checks.catalogue import FAMILIES
from weave_airflow.settings import Settings, default_text

NOTE = "<!-- Written by `make docs`. -->"


def rules() -> str:
    lines = [NOTE, "", "# Rules", "", "[Reports and messages](reports.md) explains the answers, and which runs count."]
    for family in FAMILIES.values():
        lines += ["", f"## The {family.name} family"]
        for rule in family.rules:
            lines += ["", f"### `{rule.id}`: {rule.title}", "", f"**Checks.** {rule.checks}"]
            lines += ["", f"**Leaves out.** {rule.leaves_out}", "", f"**What to do.** {rule.advice}"]
    return "\n".join(lines) + "\n"


def settings() -> str:
    lines = [
        NOTE,
        "",
        "# Settings",
        "",
        "Set them in the `[weave]` section of `airflow.cfg`, or as `AIRFLOW__WEAVE__<NAME>`, alike on every component.",
        "A bad value never stops Airflow: the default is used, and reports and `weave doctor` name the setting.",
        "",
        "| Setting | Default | Meaning |",
        "|---|---|---|",
    ]
    for name, field in Settings.model_fields.items():
        default = default_text(name)
        lines.append(f"| `{name}` | {f'`{default}`' if default else ''} | {field.description} |")
    return "\n".join(lines) + "\n"


PAGES = {"rules.md": rules, "settings.md": settings}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / name).write_text(page())
