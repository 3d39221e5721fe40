"""What the tasks of Weave's own DAGs have in common."""

from __future__ import annotations

import io
import traceback
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from airflow.sdk import BaseOperator

from weave_airflow.airflow_io.quiet import quiet_airflow

if TYPE_CHECKING:
    from airflow.sdk import Context

T = TypeVar("T")
Own = TypeVar("Own", bound="OwnOperator")


class ScanError(Exception):
    pass


class OwnOperator(BaseOperator):
    """Tells the order rules that it uses no table."""

    weave_map: ClassVar = {"reads": ()}

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # What a discreet method has to say, logged when it ends. None may name or count anything of another DAG.
        self.remarks: list[str] = []


def discreet(work: Callable[[Own, Context], T]) -> Callable[[Own, Context], T]:
    """Wraps work on other DAGs, which the log's readers may have no right to know.

    Libraries log nothing meanwhile, and a crash is told by its type and place.
    """

    @wraps(work)
    def run(self: Own, context: Context) -> T:
        from weave_airflow.scan.client import ServerError

        try:
            with quiet_airflow(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                return work(self, context)
        except BaseException as error:  # noqa: BLE001
            # Airflow ends a task that is out of time, or killed, with an error that is no Exception.
            told = _by_type_and_place(error) if isinstance(error, Exception) else error
            told = error if isinstance(error, ServerError) else told
            told.__cause__ = told.__context__ = None
        finally:
            for remark in dict.fromkeys(self.remarks):
                self.log.info("%s", remark)
        raise told

    return run


def _by_type_and_place(error: Exception) -> ScanError:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    places = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames if _is_weaves(frame))
    return ScanError(f"{type(error).__name__} at {places}. Its text is left out, since it may name another DAG.")


def _is_weaves(frame: traceback.FrameSummary) -> bool:
    """A frame of a template or a plugin has its author's file name."""
    return Path(frame.filename).is_relative_to(Path(__file__).parents[1])
