"""Tells a file that is broken from one that only lacks something here. Airflow gives just the traceback's text."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from airflow.sdk._shared.secrets_masker import redact

from weave_airflow.model.definition import ImportFailure

_RAISED = re.compile(r"^(?:[a-z_][\w.]*\.)?([A-Z]\w*(?::.*)?)$", re.MULTILINE)
_HINTS = {
    r"ModuleNotFoundError: No module named '([\w.]+)'": 'there is no module "{}"',
    r"ImportError: cannot import name '(\w+)' from '([\w.]+)'": '"{1}" has no "{0}"',
    r"NameError: name '(\w+)' is not defined": '"{}" is not defined',
    r"AirflowDagCycleException": "its tasks wait for each other in a circle",
    r"AirflowDagDuplicatedIdException: Ignoring DAG ([\w.-]+) ": 'another file also holds the DAG "{}"',
    r"DuplicateTaskIdFound: Task id '([\w.-]+)'": 'it has two tasks named "{}"',
    r"AirflowTimetableInvalid": "its schedule is not valid",
    r"AirflowTaskTimeout": "it took longer than [core] dagbag_import_timeout",
    r"TypeError: [\w.]+\(\) got an unexpected keyword argument '(\w+)'": 'there is no argument "{}"',
}


def explain(file: Path, root: Path, traceback: str) -> ImportFailure:
    # A file may catch the error that says what is lacking, and raise one of its own.
    chain = re.split(r"\n(?:During handling of the above exception|The above exception was the direct).*\n", traceback)
    errors = [_raised(part) for part in chain]
    remedies = (_remedy(text, last_frame, traceback, root) for text, last_frame in errors)
    lines = [
        int(line) for name, line in re.findall(r'File "([^"]+)", line (\d+)', traceback) if name.endswith(str(file))
    ]
    text = str(redact(errors[-1][0]))[:300]
    kind = found[0] if (found := re.match(r"[A-Z]\w{0,80}(?=:|$)", text)) else "an error"
    return ImportFailure(
        str(file), text, lines[-1] if lines else None, next(filter(None, remedies), None), kind, _hint(text)
    )


def _hint(text: str) -> str | None:
    """An error's text may quote a secret, so only a name that Python itself put there is taken from it."""
    for pattern, sentence in _HINTS.items():
        if found := re.match(pattern, text):
            return sentence.format(*found.groups())
    return None


def _raised(traceback: str) -> tuple[str, str]:
    """The error, and the frame that it came from."""
    last_frame = traceback[max(traceback.rfind('File "'), 0) :]
    raised = _RAISED.search(last_frame)
    return " ".join((last_frame[raised.start(1) :] if raised else traceback).split()), last_frame


def _remedy(text: str, last_frame: str, traceback: str, root: Path) -> str | None:
    if found := re.search(r"Variable (\S+) (?:not found|does not exist)", text):
        return f'it needs the Variable "{found[1]}". Set AIRFLOW_VAR_{found[1].upper()} where the check runs'
    if found := re.search(r"conn_id `(.+)` isn't defined", text):
        return f'it needs the Connection "{found[1]}". Set AIRFLOW_CONN_{found[1].upper()} where the check runs'
    if (found := re.match(r"KeyError: '(\w+)'", text)) and re.search(r'File "(<frozen os>|.*/os\.py)"', last_frame):
        return f"it needs the environment variable {found[1]}. Set it where the check runs"
    if found := re.match(r"ModuleNotFoundError: No module named '([\w.]+)'", text):
        top, *rest = found[1].split(".")
        # Airflow itself is here, so a module of its own that is missing was removed, or never was.
        is_here = (rest and rest[0] != "providers") if top == "airflow" else rest and (root / top).is_dir()
        if not is_here:
            return f'it needs the package that holds "{found[1]}". Install it, or add its folder to PYTHONPATH'
    if re.match(r"ImportError: cannot import name \S+ from 'airflow(?!\.providers)[.']", text):
        return None
    if re.match(r"ImportError: cannot import name .*site-packages|AirflowOptionalProviderFeatureException", text):
        return f"it needs another version or an extra of an installed package ({_hint(text) or 'a provider says so'})"
    if text.startswith("OperationalError") and "sqlalchemy" in traceback:
        return "it queries a database as it is imported, and that database is not here"
    if text.startswith("SyntaxError: f-string") and sys.version_info < (3, 12):
        return "it has an f-string that may be valid from Python 3.12. Run the check with the deployment's Python"
    if text.startswith("UnknownExecutorException"):
        return "it names an executor that is not configured here. Set [core] executor where the check runs"
    return None
