"""Solving a whole graph, by the same steps that run online."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral

import numpy as np

from robust_backend import embedding, second_opinion
from robust_backend.config import Config
from robust_backend.errors import InputError, check_type
from robust_backend.geometry import arrays
from robust_backend.graph import ROBOT_SHIFT, Graph, Kind
from robust_backend.result import Result
from robust_backend.robust import frames, methods, overrides
from robust_backend.robust.readout import Readout
from robust_backend.robust.schedule import Schedule
from robust_backend.robust.store.checks import LONGEST
from robust_backend.robust.store.insertion import add_edges
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import ACCEPTED, CLOSURE, ODOMETRY, UNTESTED, Reason
from robust_backend.solver.chordal import start_at_guess, start_chordal
from robust_backend.solver.tables import WORLD

SKIPPED = 2  # ids
WORK_PER_POSE = 200  # eliminations of a pose

Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Arrivals:
    """A graph's edges in the order in which a robot would have made them."""

    ids: np.ndarray  # ascending; the solver's row for ids[k] is k + 1
    rows: np.ndarray  # the graph's row for each arrival
    ends: np.ndarray  # (m, 2) solver rows
    columns: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # as `add_edges` takes them
    creates: np.ndarray  # by solver row: is the pose's first edge meant to create it?

    @classmethod
    def of(cls, graph: Graph, planar: bool) -> Arrivals:
        pairs, kinds = (
            np.asarray(graph.pairs, np.uint64).reshape(-1, 2),
            np.asarray(graph.kinds, np.uint8),
        )
        _check_shapes(graph, len(pairs))
        dof = 3 * graph.dimension - 3
        ids, index = np.unique(
            np.r_[pairs.ravel(), np.asarray(graph.vertex_ids, np.uint64)], return_inverse=True
        )
        ends = 1 + index[: pairs.size].reshape(-1, 2).astype(np.int64)
        ends[kinds > CLOSURE, 0] = WORLD
        early, late = np.minimum(*ends.T), np.maximum(*ends.T)
        chained = np.zeros(len(ids) + 1, bool)
        chained[ends[kinds == ODOMETRY]] = True
        # Where the chain passes over a pose or two, the edge that does so carries it on.
        passing = (
            (kinds == CLOSURE)
            & (np.maximum(*pairs.T) - np.minimum(*pairs.T) <= SKIPPED + 1)
            & (early < late)
        )
        stepped = np.zeros_like(chained)
        stepped[late[kinds == ODOMETRY]] = True
        chained[late[passing & ~stepped[late]]] = False
        # A pose with no odometry at all hangs from its closure to the nearest earlier pose.
        # Of several, it is the one that knows most about its least known axis.
        diagonals = np.diagonal(np.reshape(graph.information, (len(pairs), dof, dof)), 0, 1, 2)
        least = reduce(np.minimum, diagonals.T)
        nearest = np.where(chained[late], 0, [-least, -early])
        rows = np.lexsort((*nearest, early == late, kinds, late))
        creates = ~chained
        if graph.overrides is not None:
            creates[late[graph.overrides < 0]] = False  # a vetoed closure can carry no pose
        creates |= stepped
        measurements, information = graph.measurements[rows], graph.information[rows]
        if planar:
            measurements, information = (
                embedding.flatten_poses(measurements),
                embedding.flatten_information(information),
            )
        arms = np.zeros((len(rows), 3))
        if graph.offsets is not None:
            arms[:, : graph.dimension] = graph.offsets[rows]
        measurements = np.ascontiguousarray(measurements, float)
        information = np.ascontiguousarray(information, float)
        return cls(ids, rows, ends[rows], (kinds[rows], measurements, information, arms), creates)


def _check_shapes(graph: Graph, edges: int) -> None:
    """Compiled code trusts its arrays, and a Graph may have been put together by hand."""
    if graph.dimension not in (2, 3):
        raise InputError(f"dimension must be 2 or 3, not {graph.dimension!r}")
    dof, width = (3, 3) if graph.dimension == 2 else (6, 7)
    shapes = {
        "measurements": (edges, width),
        "information": (edges, dof, dof),
        "kinds": (edges,),
        "offsets": (edges, graph.dimension),
        "overrides": (edges,),
        "vertex_poses": (len(graph.vertex_ids), width),
    }
    for name, shape in shapes.items():
        column = getattr(graph, name)
        if column is not None and shape[0] and np.shape(column) != shape:
            raise InputError(f"the graph's {name} must be {shape}, not {np.shape(column)}")
    if np.asarray(graph.kinds, np.uint8).max(initial=0) > max(Kind):
        raise InputError("the graph's kinds must be values of Kind")


class Feeder:
    """Adds the arrivals to a store, and starts a segment wherever no edge creates a pose."""

    def __init__(self, graph: Graph, arrivals: Arrivals, store: Store) -> None:
        self.arrivals, self.store, self.added = arrivals, store, 0
        self.guesses = np.full((len(arrivals.ids) + 1, store.solver.width), np.nan)
        if len(graph.vertex_ids):
            poses = np.array(graph.vertex_poses, float)
            poses = (
                poses
                if graph.dimension == store.solver.dimension
                else embedding.flatten_poses(poses)
            )
            self.guesses[
                1 + np.searchsorted(arrivals.ids, np.asarray(graph.vertex_ids, np.uint64))
            ] = poses
        self.guesses[~(np.abs(self.guesses) <= LONGEST)] = np.nan
        if store.solver.dimension == 3:
            lengths = np.linalg.norm(self.guesses[:, 3:], axis=1, keepdims=True)
            self.guesses[:, 3:] /= np.where(lengths > 1e-3, lengths, np.nan)
        self.late = np.maximum(*arrivals.ends.T)

    def guess(self, index: int) -> np.ndarray | None:
        """A pose's vertex, if it has a usable one."""
        return None if np.isnan(self.guesses[index]).any() else self.guesses[index]

    def start_segments(self, last: int) -> None:
        solver = self.store.solver
        for index in range(solver.pose_count, last + 1):
            guess = self.guess(index)
            robot = int(self.arrivals.ids[index - 1]) >> ROBOT_SHIFT
            self.store.add_segment(solver.estimate(index - 1) if guess is None else guess, robot)

    def feed(self, stop: int) -> None:
        arrivals = self.arrivals
        while self.added < stop:
            self.added = add_edges(
                self.store.tables,
                arrivals.ends,
                *arrivals.columns,
                arrivals.creates,
                self.added,
                stop,
            )
            if self.added < stop:
                late = int(self.late[self.added])
                self.start_segments(late - 1 if late > self.store.solver.pose_count else late)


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
    planar = config.planar and graph.dimension == 3
    arrivals = Arrivals.of(graph, planar)
    if not len(arrivals.ids):
        raise InputError("the graph has no poses")
    store = Store(2 if planar else graph.dimension, config, not graph.odometry_scale_known)
    store.reserve(len(arrivals.ids) + 1, len(arrivals.rows))
    feeder, schedule = Feeder(graph, arrivals, store), Schedule(store)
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
