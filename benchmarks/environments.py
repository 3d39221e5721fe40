"""A Python of its own for a library that a benchmark compares with, since its pins are not Airflow's."""

import subprocess
import sys
from pathlib import Path


def python_with(library: str, folder: Path) -> Path:
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / library / "bin" / "python"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / library], check=True)
    pins = Path(__file__).with_name(f"{library}-pins.txt")
    subprocess.run([*uv, "pip", "install", "--python", python, "--requirements", pins], check=True)
    return python
