"""Run any solver in a process of its own, so that a crash or a slow case ends only that case."""

from __future__ import annotations

import multiprocessing
import resource
import signal
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from benchmarks import ours
from benchmarks.ours import Answer
from robust_backend import Config, Graph
from robust_backend.simulation import Judge, OracleJudge, World

T = TypeVar("T")

OURS = {"online": ours.online, "batch": ours.batch, "least-squares": ours.least_squares}
PEERS = {
    "isam2": "isam2",
    "isam2-dcs": "isam2_dcs",
    "gtsam-lm": "levenberg_marquardt",
    "gtsam-gnc": "gnc",
}
SOLVERS = (*OURS, *PEERS)
PATIENCE = 600.0  # CPU seconds for a run that is being timed
_LONG = 2.0  # seconds beyond which a run is not repeated


@dataclass(frozen=True)
class Trial:
    verdict: str  # solved, wrong, over time, or how it failed
    answer: Answer | None = None

    @property
    def seconds(self) -> float:
        return float(self.answer.seconds) if self.answer else np.nan

    @property
    def p99_ms(self) -> float:
        return self.answer.p99_ms if self.answer else np.nan

    @property
    def cell(self) -> float | str:
        """The seconds, marked if the answer was not right."""
        if self.verdict == "solved":
            return self.seconds
        return f"{self.seconds:.3g} wrong" if self.answer else self.verdict[:14]


def available(solver: str) -> bool:
    return solver in OURS or find_spec("gtsam") is not None


def attempt(
    solver: str,
    world: World,
    judge: Judge | OracleJudge | None,
    config: Config,
    limit: float = PATIENCE,
    repeats: int = 1,
) -> Trial:
    """The fastest of some runs, and its verdict. With no judge, any answer counts as solved."""
    if not available(solver):
        return Trial("no GTSAM")
    if solver in PEERS:
        import_module("benchmarks.peers")  # here, so that each child need not
    spent = _seconds_of_children()
    try:
        answer = in_child("fork", _fastest, solver, world.graph, config, limit, repeats)
    except BrokenProcessPool:
        return Trial("over time" if _seconds_of_children() - spent > 0.9 * limit else "crashed")
    except Exception as error:
        return Trial(f"{type(error).__name__}: {' '.join(str(error).split())[:100]}")
    solved = judge is None or judge.solved(answer.poses, answer.live)
    return Trial("solved" if solved else "wrong", answer)


def in_child(start_method: str, function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context(start_method)) as child:
        return child.submit(function, *arguments).result()


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)  # os.times counts only whole ticks
    return usage.ru_utime + usage.ru_stime


def _fastest(solver: str, graph: Graph, config: Config, limit: float, repeats: int) -> Answer:
    answers: list[Answer] = []
    while len(answers) < repeats and not (answers and answers[0].seconds > _LONG):
        signal.setitimer(signal.ITIMER_PROF, limit)  # its signal ends this process
        if solver in OURS:
            answers.append(OURS[solver](graph, config))
        else:
            answers.append(getattr(import_module("benchmarks.peers"), PEERS[solver])(graph))
    return min(answers, key=lambda answer: answer.seconds)
