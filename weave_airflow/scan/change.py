"""Judges DAG files as a change to a git revision."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from weave_airflow.model.finding import Answer, Finding
from weave_airflow.scan.files import Checked, CheckError, NoDagsError
from weave_airflow.scan.places import shown_path


def check_change(path: Path, base: str, check: Callable[..., Checked]) -> Checked:
    """`check` is `check_path` with its options. The DAG files of both revisions are imported."""
    if not path.exists():
        raise NoDagsError(f"{path} does not exist.")
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    root = Path(_git(folder, "rev-parse", "--show-toplevel", fault=f"--base needs {path} to be in a git repository"))
    whole, inside = path.absolute(), path.resolve().relative_to(root)
    with _copy_of(root, _commit(root, base)) as copy:

        def as_now(file: str) -> str:
            return shown_path(os.path.normpath(whole / os.path.relpath(file, copy / inside)))

        try:
            before = check(copy / inside, show_path=as_now)
        except NoDagsError:
            before = None
    after = check(path, before=before)
    old = {key for finding in (before.report.findings if before else ()) for key in _keys(finding)}
    was_there = frozenset(finding.id for finding in after.report.findings if old & _keys(finding))
    return replace(after, report=replace(after.report, base=base, at_base=was_there))


def _keys(finding: Finding) -> set[object]:
    """A statement that lacked a column still has the old problem when its other words are edited."""
    lacks = finding.answer is Answer.PROBLEM and finding.about.cause and (finding.about.column or finding.about.table)
    return {finding.id, (finding.rule, finding.dag_id, finding.task_id, lacks)} if lacks else {finding.id}


def _commit(root: Path, base: str) -> str:
    """Where the change left it. A shallow clone may not know that, and then it is the revision itself."""
    fault = f'git knows no revision "{base}" here. In a shallow clone, fetch it first'
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{base}^{{commit}}", fault=fault)
    return _git(root, "merge-base", commit, "HEAD") or commit


@contextmanager
def _copy_of(root: Path, commit: str) -> Iterator[Path]:
    """It is written through an index of its own, so the repository is not touched."""
    with tempfile.TemporaryDirectory(prefix="weave-base-") as name:
        copy, index = Path(name).resolve() / root.name, {"GIT_INDEX_FILE": f"{name}/.index"}
        fault = f"git could not write out the revision {commit[:12]}"
        _git(root, "read-tree", commit, env=index, fault=fault)
        _git(root, "checkout-index", "--all", f"--prefix={copy}/", env=index, fault=fault)
        # The project's own modules must be that revision's too, wherever Python was told to find them.
        paths = sys.path[:]
        sys.path[:] = [str(_moved(Path(each), root, copy)) for each in paths]
        try:
            yield copy
        finally:
            sys.path[:] = paths


def _moved(path: Path, root: Path, copy: Path) -> Path:
    """What git does not track, such as a virtual environment, stays where it is."""
    whole = path.resolve()
    return moved if whole.is_relative_to(root) and (moved := copy / whole.relative_to(root)).exists() else whole


def _git(folder: Path, *arguments: str, env: dict[str, str] | None = None, fault: str | None = None) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True
        )
    except (OSError, ValueError) as error:
        raise CheckError(f"--base could not run git: {error}.") from None
    if done.returncode and fault:
        said = done.stderr.strip().partition("\n")[0]
        raise CheckError(f"{fault} ({said})." if said else f"{fault}.")
    return done.stdout.strip()
