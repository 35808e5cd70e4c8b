"""The solver as Python sees it: it owns the tables, and wraps the compiled calls."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.solver import entries, inverse, tables
from robust_backend.solver.growth import grown, largest_reservation
from robust_backend.solver.incremental import iterate
from robust_backend.solver.jit import direct
from robust_backend.solver.tables import NONE, WORLD

RIGID = 1e20  # information that fixes a pose
# Numbers in the first pool of fronts. numpy asks for huge pages, and only those in use cost memory.
FRONTS = 2**26
ITERATIONS = 8  # the most that one incremental update takes
_EDGE_INPUTS = ("source", "target", "form", "measurement", "arm", "whitener", "weight")
_COUNTERS = ("work", "unit")  # that outlast a factorisation

Columns = dict[str, np.ndarray]


def roots_of(parents: np.ndarray) -> np.ndarray:
    """For each node of a forest, in which a root is its own parent."""
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return parents


class Saved(NamedTuple):
    """Copies of all that a trial can change."""

    segments: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    whiteners: np.ndarray
    measurements: np.ndarray


class Solver:
    """Poses and edges are rows of tables. Pose 0 is the world, which never moves.

    Python may read the tables as `poses`, `edges` and `segments`, and changes them only by these
    methods. Compiled code takes `state`.
    """

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self.dof, self.width = (3, 3) if dimension == 2 else (6, 7)
        self._pose_table = np.zeros(256, tables.pose_type(self.dof, self.width))
        self._edge_table = np.zeros(256, tables.edge_type(self.dof, self.width))
        self._segment_table = np.zeros(4, tables.segment_type(self.dof))
        workspace = np.zeros(1, tables.workspace_type(self.dof, self.width))
        self._workspace = workspace[0]
        for name in ("marked", "waiting", "unswept", "shifted", "free"):
            self._workspace[f"first_{name}"] = NONE
        self._workspace["poses"] = self._workspace["factored"] = self._workspace["unit"] = 1
        self._workspace["blas_letters"] = list(b"LN")
        self._workspace["blas_factors"] = -1.0, 1.0, 0.0
        self._start_pose(WORLD, arrays.identity(dimension), NONE)
        cliques = np.zeros(64, tables.CLIQUE)
        self.state = tables.new_state(
            self._pose_table,
            self._edge_table,
            self._segment_table,
            workspace,
            cliques,
            np.empty(FRONTS),
        )
        self.reserve(1, 0)
        self._iterate = direct(iterate, self.state, 0, True)
        self._read_poses = direct(entries.read_poses, self.state, 0, 0, np.empty((1, self.width)))

    @property
    def poses(self) -> np.ndarray:
        return self._readable[0][: self._workspace["poses"]]

    @property
    def edges(self) -> np.ndarray:
        return self._readable[1][: self._workspace["edges"]]

    @property
    def segments(self) -> np.ndarray:
        return self._readable[2][: self._workspace["segments"]]

    @property
    def _poses(self) -> np.ndarray:
        return self._pose_table[: self._workspace["poses"]]

    @property
    def _edges(self) -> np.ndarray:
        return self._edge_table[: self._workspace["edges"]]

    @property
    def _segments(self) -> np.ndarray:
        return self._segment_table[: self._workspace["segments"]]

    @property
    def pose_count(self) -> int:
        """With the world."""
        return int(self._workspace["poses"])

    @property
    def edge_count(self) -> int:
        return int(self._workspace["edges"])

    @property
    def room(self) -> tuple[int, int]:
        """For so many poses and edges in all."""
        return len(self._pose_table), len(self._edge_table)

    @property
    def work(self) -> float:
        """All that it has done, in eliminations of a pose."""
        return float(self._workspace["work"])

    @property
    def version(self) -> int:
        """Counts factorisations."""
        return int(self._workspace["version"])

    def reserve(self, poses: int, edges: int, segments: int = 0) -> None:
        """Make room for this many rows in all."""
        if edges > len(self._edge_table):  # the fronts will grow as the edges do
            self._edge_table = grown(self._edge_table, edges)
            each = self._workspace["fronts_used"] / max(self.edge_count, 1)
            wanted = min(each * len(self._edge_table), largest_reservation() / 16)
            entries.reserve_fronts(self.state, int(wanted))
        self._pose_table = grown(self._pose_table, poses)
        self._segment_table = grown(self._segment_table, segments)
        tables.attach(self.state, self._pose_table, self._edge_table, self._segment_table)
        self._readable = [
            each.view() for each in (self._pose_table, self._edge_table, self._segment_table)
        ]
        for table in self._readable:
            table.flags.writeable = False

    def successor(
        self, kept: np.ndarray, points: np.ndarray, parent_edges: np.ndarray, edges: np.ndarray
    ) -> Solver:
        """A solver of some poses, with the world and the start of every segment among them.

        `edges` and `parent_edges` are in its own rows. It has yet to be factorised.
        """
        new, segments = Solver(self.dimension), self._segments.copy()
        segments["root"] = np.searchsorted(kept, segments["root"])
        poses = {
            "point": points,
            "parent_edge": parent_edges,
            "segment": self._poses["segment"][kept],
        }
        new._fill(poses, {name: edges[name] for name in _EDGE_INPUTS}, segments, self._workspace)
        return new

    def __getstate__(self) -> tuple:
        """Without the factorisation, which is far larger and soon made again."""
        poses = {name: self._poses[name].copy() for name in ("point", "parent_edge", "segment")}
        edges = {name: self._edges[name].copy() for name in _EDGE_INPUTS}
        counters = {name: float(self._workspace[name]) for name in _COUNTERS}
        return self.dimension, poses, edges, self._segments, counters

    def __setstate__(self, state: tuple) -> None:
        Solver.__init__(self, state[0])
        self._fill(*state[1:])
        self.factorise()
        self._workspace["work"] = state[-1]["work"]

    def _fill(self, poses: Columns, edges: Columns, segments: np.ndarray, counters: Any) -> None:
        counts = len(poses["point"]), len(edges["weight"]), len(segments)
        self.reserve(*counts)
        self._workspace["poses"], self._workspace["edges"], self._workspace["segments"] = counts
        for name in _COUNTERS:
            self._workspace[name] = counters[name]
        for table, columns in ((self._poses, poses), (self._edges, edges)):
            for name, column in columns.items():
                table[name] = column
        self._segments[:], self._poses["base"] = segments, np.arange(counts[0])
        self._poses["clique"] = self._poses["first_end"] = self._edges["clique"] = NONE
        self.set_weights(np.arange(counts[1]), edges["weight"])

    def parents(self, start: int = 0) -> np.ndarray:
        """For each pose from `start` on, the one whose odometry created it, or NONE."""
        rows, edges = self._poses["parent_edge"][start:], self._edge_table
        others = edges["source"][rows] + edges["target"][rows] - start - np.arange(len(rows))
        return np.where(rows == NONE, NONE, others)

    def _start_pose(self, index: int, point: np.ndarray, segment: int) -> None:
        pose = self._pose_table[index]
        pose["point"], pose["base"], pose["segment"] = point, index, segment
        pose["clique"] = pose["first_end"] = pose["parent_edge"] = NONE

    def add_segment(self, point: np.ndarray) -> int:
        """Add a pose that hangs from nothing and is held where it is. Returns its row."""
        index, segment = int(self._workspace["poses"]), int(self._workspace["segments"])
        self.reserve(index + 1, 0, segment + 1)
        self._start_pose(index, point, segment)
        self._segment_table[segment] = RIGID * np.eye(self.dof), index, segment, 0
        self._workspace["poses"] += 1
        self._workspace["segments"] += 1
        return index

    def hold(self, segment: int, information: np.ndarray) -> None:
        """Change how firmly a segment's first pose is held."""
        record = self._segments[segment]
        record["hold"] = information
        entries.mark_poses(self.state, np.array([record["root"]], np.int64))

    def move_rows(self, rows: np.ndarray, transform: np.ndarray) -> None:
        """Move some poses rigidly. The edges among them stay linearised."""
        points = self._poses["point"]
        points[rows] = arrays.compose(transform, points[rows])
        self._workspace["changed_from"] = rows.min(initial=self._workspace["changed_from"])

    def set_weights(self, rows: np.ndarray, weights: np.ndarray | float) -> None:
        rows = np.array(rows, np.int64)
        entries.set_weights(self.state, rows, np.zeros(len(rows)) + weights)

    def reweight(self, rows: np.ndarray, weights: np.ndarray) -> bool:
        """Cheaper than `set_weights`, but `factorise` must follow. True if an edge came or went."""
        toggled = (weights > 0) != (self._edges["weight"][rows] > 0)
        self.set_weights(rows[toggled], weights[toggled])
        self._edges["weight"][rows] = weights
        return bool(toggled.any())

    def scale_whiteners(self, ratios: np.ndarray) -> None:
        """Of every edge, by axis. `relinearise` must follow."""
        self._edges["whitener"] *= ratios[:, :, None]

    def set_measurements(self, rows: np.ndarray, measurements: np.ndarray) -> None:
        """`relinearise` must follow."""
        self._edges["measurement"][rows] = measurements

    def set_linearisation(
        self, rows: np.ndarray | slice, errors: np.ndarray, jacobians: np.ndarray
    ) -> None:
        """Whitened, in place of these edges' own until they are linearised again."""
        self._edges["error"][rows], self._edges["jacobians"][rows] = errors, jacobians

    def hold_rotations(self) -> None:
        """Until the next linearisation. A pivot with no information holds its coordinate still."""
        self._edges["jacobians"][..., self.dimension :] = 0.0

    def set_frames(self, frames: np.ndarray, references: np.ndarray) -> None:
        """For each segment."""
        self._segments["frame"], self._segments["references"] = frames, references

    def relinearise(self) -> None:
        """Have the next update linearise and eliminate everything."""
        self._edges["stale"], self._workspace["changed_from"] = True, 0
        self.invalidate()

    def save(self) -> Saved:
        columns = (self._edges[name].copy() for name in ("weight", "whitener", "measurement"))
        return Saved(self._segments.copy(), self._poses["point"].copy(), *columns)

    def restore(self, saved: Saved) -> None:
        """Factorise at the same linearisation points. No pose or edge may have been added."""
        self._segments[:], edges = saved.segments, self._edges
        edges["whitener"], edges["measurement"] = saved.whiteners, saved.measurements
        self.reweight(np.arange(len(edges)), saved.weights)
        self.linearise_at(saved.points)
        self.factorise()

    def update(self) -> float:
        """Re-eliminate what changed, and return how far a pose is from its linearisation point."""
        return self._iterate(self.state, ITERATIONS, True)

    def linearise_at(self, points: np.ndarray, at_once: bool = True) -> None:
        """Move every linearisation point. `factorise` must follow, and does the rest."""
        entries.move_points(self.state, points, at_once)

    def invalidate(self) -> None:
        """Have the next update eliminate everything, in the best order for the whole."""
        self._poses["recent"] = 0
        entries.mark_poses(self.state, np.arange(1, self._workspace["factored"]))

    def factorise(self, reorder: bool = True, damping: float = 0.0) -> float:
        """Solve the whole linear system, and return the largest delta.

        Without `reorder`, the last call must have been to this method, with the same edges in.
        """
        if reorder:
            self.invalidate()
        self._workspace["damping"] = damping
        largest = iterate(self.state, 0, reorder)
        self._workspace["damping"] = 0.0
        return largest

    def dissect(self) -> None:
        """Factorise in the order of a nested dissection, before asking for many covariances.

        Each takes a path to the root. Minimum degree makes those as long as the route.
        """
        self._workspace["dissects"] = True
        self.factorise()
        self._workspace["dissects"] = False

    def stay(self, points: np.ndarray) -> None:
        """Make the estimate exactly these poses, until the next update."""
        self.linearise_at(points)
        self._edges["error"] = 0.0
        self.factorise()
        self.relinearise()

    def relinearise_references(self, members: np.ndarray) -> None:
        """After `move_rows`: edges to the world did not move with their poses."""
        edges = self._edges
        rows = np.flatnonzero(
            (edges["source"] == WORLD) & (edges["weight"] > 0) & members[edges["target"]]
        )
        edges["stale"][rows] = True
        self.set_weights(rows, edges["weight"][rows])

    def linear_errors(self, rows: np.ndarray) -> np.ndarray:
        """The whitened errors that the linear system leaves on edges that are in it."""
        errors = np.empty((len(rows), self.dof))
        entries.linear_errors(self.state, np.array(rows, np.int64), errors)
        return errors

    def residuals(self, rows: np.ndarray) -> np.ndarray:
        """The errors of any edges at the estimate, in metres and radians."""
        errors = np.empty((len(rows), self.dof))
        entries.residuals(self.state, np.array(rows, np.int64), errors)
        return errors

    def estimate(self, index: int) -> np.ndarray:
        out = np.empty((1, self.width))
        self._read_poses(self.state, index, index + 1, out)
        return out[0]

    def estimates(self) -> np.ndarray:
        """Every pose, the world first."""
        out = np.empty((self._workspace["poses"], self.width))
        entries.read_poses(self.state, 0, len(out), out)
        return out

    def evaluate(
        self, step: float = 1.0, wanted: np.ndarray | None = None, errors: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The poses after a share of their deltas, and each edge's chi-square there.

        That is 0 for an edge that the mask `wanted` leaves out. `errors` takes the residuals.
        """
        trial, chi2 = (
            np.empty((self._workspace["poses"], self.width)),
            np.empty(self._workspace["edges"]),
        )
        errors = np.empty((0, self.dof)) if errors is None else errors
        wanted = np.ones(len(chi2), bool) if wanted is None else wanted
        entries.evaluate(self.state, step, wanted, trial, chi2, errors)
        return trial, chi2

    def dead_reckoning(self) -> np.ndarray:
        """Every pose by odometry alone, from the present start of its segment."""
        out = np.empty((self._workspace["poses"], self.width))
        entries.dead_reckon(self.state, out, self.width)
        return out

    def reckon_positions(self, poses: np.ndarray) -> None:
        """Give these poses the positions that the odometry leads to, under their own rotations."""
        entries.dead_reckon(self.state, poses, self.dimension)

    def log_determinant(self) -> np.ndarray:
        """Of the information matrix, split by the axis of each pivot."""
        by_axis = np.zeros(self.dof)
        inverse.log_determinant(self.state, by_axis)
        return by_axis

    def edge_covariances(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariance that the map gives each edge's whitened error, and that error.

        Both are zero for an edge with no weight.
        """
        count, dof = int(self._workspace["edges"]), self.dof
        blocks, errors = np.zeros((count, dof, dof)), np.zeros((count, dof))
        inverse.edge_covariances(self.state, blocks, errors)
        return blocks, errors

    def sum_covariances(
        self, rows: np.ndarray, starts: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """The covariance of the sum of `C' e` over each block of rows; `starts` begins at 0."""
        out = np.empty((len(starts), self.dof, self.dof))
        bounds = np.append(starts, len(rows)).astype(np.int64)
        inverse.sum_covariances(self.state, rows, bounds, np.ascontiguousarray(coefficients), out)
        return out

    def relative_covariances(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of each target as seen from its source, on the target's axes."""
        out = np.empty((len(sources), self.dof, self.dof))
        entries.relative_covariances(self.state, np.c_[sources, targets].astype(np.int64), out)
        return out

    def pose_covariance(self, indices: list[int]) -> np.ndarray:
        """The joint marginal of some poses, each in its own frame."""
        dof = self.dof
        parts = [entries.whitened_rows(self.state, int(index)) for index in indices]
        if len(indices) == 1:
            return self._workspace["product"].copy()
        visited, columns = np.unique(
            np.concatenate([part[0] for part in parts]), return_inverse=True
        )
        owners = np.repeat(np.arange(len(indices)), [len(part[0]) for part in parts])
        whitened = np.zeros((len(indices), dof, len(visited), dof))
        whitened[owners, :, columns] = np.concatenate([part[1] for part in parts]).reshape(
            -1, dof, dof
        )
        flat = whitened.reshape(len(indices) * dof, -1)
        return flat @ flat.T
