"""A whole scan from the command line, shared among the machine's cores when much has changed."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from sqlalchemy import Engine
from sqlalchemy.orm import Session

from weave_airflow.checks.rule import Family
from weave_airflow.scan.keeping.keeper import Keeper, News, keeping
from weave_airflow.scan.protocol import Survey, Verdicts
from weave_airflow.scan.scanner import Progress
from weave_airflow.scan.snapshot import DatabaseSource

# With fewer, a process spends more on reading the catalogue than it saves.
LEAST_DAGS_A_PROCESS = 100
# Each has a connection to every database.
MOST_PROCESSES = 4


def judge_on_cores(
    keeper: Keeper, source: DatabaseSource, families: Sequence[Family], progress: Progress, *, is_full: bool
) -> Verdicts:
    """The keeper has recalled what is known. This process takes one share itself, and passes on the others' news."""
    outdated = set(keeper.outdated())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1  # elsewhere, to fork is not safe
    count = max(min(cores, MOST_PROCESSES, len(outdated) // LEAST_DAGS_A_PROCESS), 1)
    ordered = sorted(keeper.dag_ids, key=outdated.__contains__)
    own, *shares = (ordered[number::count] for number in range(count))
    source.session.commit()
    with ExitStack() as stack:
        pipes = []
        for share in shares:
            ours, theirs = multiprocessing.Pipe()
            given = (
                theirs,
                replace(source, dag_ids=share),
                keeper.survey_of(share),
                keeper.dag_ids,
                outdated.intersection(share),
                families,
                is_full,
            )
            process = multiprocessing.get_context("fork").Process(target=_judge_share, args=given)
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(stack.enter_context(ours))
        keeper.learn(learnt := outdated.intersection(own), families, own)
        keeper.keep(learnt)
        news = [keeper.news(learnt), *map(_answer, pipes)]
        for number, pipe in enumerate(pipes, 1):
            pipe.send(news[:number] + news[number + 1 :])
            keeper.take_in(news[number])
        parts = [keeper.judge(families, own, progress), *map(_answer, pipes)]
    confirmed = {each.name: {k: v for part in parts for k, v in part.confirmed[each.name].items()} for each in families}
    return Verdicts(tuple(outcome for part in parts for outcome in part.outcomes), confirmed)


def _judge_share(
    pipe: Connection,
    source: DatabaseSource,
    survey: Survey,
    present: Collection[str],
    outdated: Collection[str],
    families: Sequence[Family],
    is_full: bool,
) -> None:
    engine = source.session.get_bind()
    assert isinstance(engine, Engine)
    engine.dispose(close=False)  # the connections that it has inherited are not its own
    try:
        with (
            Session(engine) as session,
            keeping(replace(source, session=session), families, is_full=is_full, survey=survey) as keeper,
        ):
            keeper.recall(present)
            keeper.learn(outdated, families, keeper.dag_ids)
            keeper.keep(outdated)
            pipe.send(keeper.news(outdated))
            others: list[News] = pipe.recv()
            for news in others:
                keeper.take_in(news)
            pipe.send(keeper.judge(families, keeper.dag_ids))
    except Exception as error:  # noqa: BLE001
        pipe.send(error)


def _answer(pipe: Connection) -> Any:
    try:
        answer = pipe.recv()
    except EOFError:
        raise ChildProcessError("One of the scan's processes was killed, and no finding was stored.") from None
    if isinstance(answer, Exception):
        raise answer
    return answer
