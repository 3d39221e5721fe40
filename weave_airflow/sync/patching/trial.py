"""Loads a DAG file as it would be with other contents, without writing them anywhere.

A copy elsewhere would have another `__file__`, on which DAG ids, `.sql` files and imports can depend, and a copy
beside the file could be picked up by the DAG processor. Airflow names its loader class outright, so the contents
are substituted there, for the one path. That also passes over any cached bytecode.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from unittest.mock import patch

if TYPE_CHECKING:
    from airflow.sdk import DAG

_ONE_AT_A_TIME = threading.Lock()


class UnsafeError(Exception):
    """Why a patch cannot be trusted, as a clause."""


@dataclass(frozen=True, slots=True)
class Trial:
    file: Path
    # Gives the file's DAGs as Airflow loads them, or raises UnsafeError.
    load: Callable[[], Sequence[DAG]]

    def dags(self, source: bytes, names: Mapping[str, object] | None = None) -> Sequence[DAG]:
        target, usual = self.file.resolve(), SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            if Path(loader.path).resolve() != target:
                return usual(loader, module)
            vars(module).update(names or {})
            return exec(compile(source, loader.path, "exec", dont_inherit=True), vars(module))

        with _ONE_AT_A_TIME, patch.object(SourceFileLoader, "exec_module", exec_module):
            return self.load()
