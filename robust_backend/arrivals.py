"""Adding a whole graph to a store, in the order in which a robot would have made its edges."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from robust_backend import embedding
from robust_backend.errors import InputError
from robust_backend.graph import ROBOT_SHIFT, Graph, Kind
from robust_backend.robust.store.checks import LONGEST
from robust_backend.robust.store.insertion import add_edges
from robust_backend.robust.store.store import Store
from robust_backend.robust.store.tables import CLOSURE, ODOMETRY
from robust_backend.solver.tables import WORLD

SKIPPED = 2  # ids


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
