"""Solving a whole graph, by the same steps that run online."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np

from robust_backend import second_opinion
from robust_backend.arrivals import Arrivals, Feeder
from robust_backend.config import Config
from robust_backend.errors import InputError, check_type
from robust_backend.geometry import arrays
from robust_backend.graph import Graph
from robust_backend.result import Result, Status
from robust_backend.robust import frames, methods, overrides
from robust_backend.robust.readout import Readout
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, UNTESTED, Reason
from robust_backend.solver.chordal import start_at_guess, start_chordal

# With no more closures and references, a search as the map grows is right more often than one of
# the whole.
FEW_CLOSURES = 200
WORK_PER_POSE = 200  # eliminations of a pose

Progress = Callable[[int, int], None]


def solve(
    graph: Graph,
    config: Config | None = None,
    *,
    online: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Judge and optimise a graph. With `online`, update after every edge, as the node does."""
    check_type("graph", graph, Graph, "a Graph")
    check_type("config", config, Config | None, "a Config")
    check_type("online", online, Integral | np.bool_, "a bool")
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, not {type(progress).__name__}")
    config = config or Config()
    live = bool(online) or int(np.count_nonzero(graph.kinds)) <= FEW_CLOSURES
    return _solve(graph, config, bool(online), live, progress)


def _solve(
    graph: Graph, config: Config, online: bool, live: bool, progress: Progress | None
) -> Result:
    """Unless it is `live`, most searching waits until all edges are in."""
    planar = config.planar and graph.dimension == 3
    arrivals = Arrivals.of(graph, planar)
    if not len(arrivals.ids):
        raise InputError("the graph has no poses")
    store = Store(2 if planar else graph.dimension, config, not graph.odometry_scale_known)
    store.reserve(len(arrivals.ids) + 1, len(arrivals.rows))
    feeder, schedule = Feeder(graph, arrivals, store), Schedule(store, live)
    seconds = None
    marks = (
        np.zeros(len(arrivals.rows)) if graph.overrides is None else graph.overrides[arrivals.rows]
    )
    if config.gate == "none" and not online and not marks.any() and (graph.kinds <= CLOSURE).all():
        converged = _solve_at_once(feeder)
    else:
        seconds = _solve_in_order(feeder, schedule, marks, online, progress)
        converged = schedule.finish()
    if progress:
        progress(len(arrivals.ids), len(arrivals.ids))
    readout = Readout(store, graph.dimension)
    readout.ids.frombytes(arrivals.ids.tobytes())
    _fix_gauge(feeder, graph.fixed)
    result = readout.result(converged, schedule.rivals, np.argsort(arrivals.rows))
    pairs = np.array(graph.pairs, np.uint64).reshape(-1, 2)
    result = replace(result, pairs=pairs, update_seconds=seconds)
    contested = not result.sound and (result.status_codes == Status.REJECTED).any()
    if contested and not live and config.gate == "evidence":
        # Searching as the map grows takes longer, and settles some close calls.
        tell = progress or (lambda done, total: None)
        return _solve(graph, config, False, True, lambda done, total: tell(total + done, 2 * total))
    if second_opinion.is_needed(store, result):
        return second_opinion.added(store, result, solve(graph, Config(planar=config.planar)))
    return result


def _is_least_squares(config: Config) -> bool:
    return config.gate == config.kernel == "none" and config.method != "switchable"


def _solve_in_order(
    feeder: Feeder, schedule: Schedule, marks: np.ndarray, online: bool, progress: Progress | None
) -> np.ndarray | None:
    poses = len(feeder.arrivals.ids)
    stops = np.searchsorted(feeder.late, np.arange(1, poses + 1), side="right").tolist()
    marked = np.flatnonzero(marks).tolist()[::-1]
    seconds, solver = np.zeros(poses), feeder.store.solver
    # Least squares has nothing to judge, so updates only keep its start near the optimum. Where
    # false closures make each a whole solve, they wait until the poses have earned the work.
    may_wait = not (online or marked) and _is_least_squares(feeder.store.config)
    for index, stop in enumerate(stops):
        if may_wait and solver.work > WORK_PER_POSE * index and index < poses - 1:
            continue
        began = time.perf_counter()
        for row in range(feeder.added + 1, stop if online else 0):
            feeder.feed(row)
            schedule.update()
        feeder.feed(stop)
        feeder.start_segments(index + 1)
        schedule.update()
        while marked and marked[-1] < stop:
            row = marked.pop()
            (overrides.trust if marks[row] > 0 else overrides.veto)(schedule, row)
        seconds[index] = time.perf_counter() - began
        if progress and index % 256 == 0:
            progress(index, poses)
    return seconds if online else None


def _solve_at_once(feeder: Feeder) -> bool:
    """With no gate there is nothing to judge in order. Kernels start from odometry, not chords."""
    store, solver = feeder.store, feeder.store.solver
    if plain := _is_least_squares(store.config):
        store.accept_all()
    feeder.feed(len(feeder.late))
    feeder.start_segments(len(feeder.arrivals.ids))
    store.set_counters(judged=store.totals["queued"])
    rows = store.judged()
    if len(solver.segments) > 1:
        for row in rows[
            np.argsort(
                np.abs(solver.edges["source"][rows] - solver.edges["target"][rows]), kind="stable"
            )
        ]:
            if frames.apart(store, row):
                frames.join(store, row, Reason.TAKEN)
    store.set_verdicts(rows[store.verdicts["status"][rows] == UNTESTED], ACCEPTED, Reason.TAKEN)
    whole = len(solver.segments) == 1
    if not plain or (whole and start_at_guess(solver, feeder.guesses, store.totals["spread"])):
        return methods.converge(store)
    start_chordal(solver, solve_positions=not whole)
    return methods.converge(store, reorder=False)


def _fix_gauge(feeder: Feeder, fixed: int | None) -> None:
    """Move the fixed pose's component back onto its vertex, unless references have placed it."""
    store, solver, ids = feeder.store, feeder.store.solver, feeder.arrivals.ids
    index = 1 + int(np.searchsorted(ids, np.uint64(fixed or 0)))
    if fixed is None or index > len(ids) or ids[index - 1] != fixed or index == 1:
        return
    segment, guess = solver.poses["segment"][index], feeder.guess(index)
    store.home = int(segment)
    if guess is not None and np.array_equal(
        solver.segments["hold"][frames.components(store)[segment]],
        frames.RIGID * np.eye(solver.dof),
    ):
        store.move(
            frames.members(store, index),
            arrays.compose(guess, arrays.inverse(solver.estimate(index))),
        )


def warm_up(dimension: int, candidates: bool = True) -> None:
    """Compile, or load from the cache, all that a graph of this dimension can need."""
    from robust_backend.proximity.search import warm_up as warm_up_search
    from robust_backend.robust.warmup import compile_all

    compile_all(dimension)
    if candidates:
        warm_up_search(dimension)
