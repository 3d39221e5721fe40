"""Where the DAG files that ship with Weave are."""

from pathlib import Path


def bundled_dags() -> Path:
    """A wheel carries the repository's `dags/` inside the package."""
    package = Path(__file__).parents[1]
    packaged = package / "bundled_dags"
    return packaged if packaged.is_dir() else package.parent / "dags"
