"""Simulated pose graphs with their truth."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from robust_backend.geometry import arrays
from robust_backend.graph import Graph, Kind
from robust_backend.simulation.accuracy import positions


@dataclass(frozen=True)
class Edges:
    """Columns with a row for each edge. Ends are rows of the truth, not ids."""

    ends: np.ndarray  # (m, 2); an absolute reference names its pose twice
    measurements: np.ndarray
    information: np.ndarray  # of the noise that was really drawn
    kinds: np.ndarray
    false: np.ndarray  # wrong closures and wrong references
    slipped: np.ndarray
    copied: np.ndarray  # closures that only repeat the odometry
    bias: np.ndarray  # (m, dof) twists that a fault added to the odometry, on top of its noise

    @classmethod
    def of(
        cls,
        kind: Kind | np.ndarray,
        ends: np.ndarray,
        measurements: np.ndarray,
        information: np.ndarray,
        false: np.ndarray | bool = False,
    ) -> Edges:
        """Edges without bias. A single kind, matrix or flag serves for all of them."""
        count = len(ends)
        matrices = np.broadcast_to(information, (count, *information.shape[-2:]))
        kinds, flags = np.full(count, kind, np.uint8), np.full(count, false)
        slipped, copied = np.zeros((2, count), bool)
        bias = np.zeros(matrices.shape[:2])
        return cls(ends, measurements, matrices, kinds, flags, slipped, copied, bias)

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, rows: Any) -> Edges:
        return Edges(*(column[rows] for column in self._columns()))

    def __add__(self, other: Edges) -> Edges:
        return Edges(*map(np.concatenate, zip(self._columns(), other._columns())))

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)]

    def updated(self, rows: Any, **values: Any) -> Edges:
        """A copy with new values in these rows of the named columns."""
        columns = {name: getattr(self, name).copy() for name in values}
        for name, column in columns.items():
            column[rows] = values[name]
        return replace(self, **columns)

    def residuals(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """(m, dof) errors of the measurements, given the poses at the two ends of each edge."""
        errors = arrays.log(arrays.between(arrays.compose(starts, self.measurements), ends))
        for kind in np.unique(self.kinds[self.kinds > Kind.CLOSURE]):
            rows = self.kinds == kind
            errors[rows] = _reference_residuals(kind, self.measurements[rows], ends[rows])
        return errors

    def chi2(self, poses: np.ndarray) -> np.ndarray:
        """The squared error of each edge, in real sigmas."""
        errors = self.residuals(poses[self.ends[:, 0]], poses[self.ends[:, 1]])
        return np.einsum("ki,kij,kj->k", errors, self.information, errors)


def _reference_residuals(kind: int, measurements: np.ndarray, poses: np.ndarray) -> np.ndarray:
    if kind == Kind.PRIOR:
        return arrays.log(arrays.between(measurements, poses))
    points = positions(measurements)
    errors = np.zeros((len(poses), 3 * points.shape[1] - 3))
    if kind == Kind.GNSS:
        errors[:, : points.shape[1]] = positions(poses) - points
    else:
        errors[:, 3:5] = np.einsum("kij,kj->ki", arrays.rotation_matrices(poses)[:, :2], points)
    return errors


def by_axis(dimension: int, translation: float, rotation: float) -> np.ndarray:
    """(dof,) with one value on the axes of translation and another on those of rotation."""
    return np.repeat([translation, rotation], (2, 1) if dimension == 2 else (3, 3))


@dataclass(frozen=True)
class StatedSigmas:
    """What a front-end states for one kind of edge: factors on the real sigmas. NaN: nothing."""

    translation: float = 1.0
    rotation: float = 1.0
    constant: bool = False  # the two are the sigmas themselves, whatever the real ones are

    def information(self, real: np.ndarray, dimension: int) -> np.ndarray:
        values = by_axis(dimension, self.translation, self.rotation)
        return (np.eye(len(values)) if self.constant else real) / np.outer(values, values)


@dataclass(frozen=True)
class World:
    """A run, and the answer key that no solver sees."""

    ids: np.ndarray  # (n,) uint64, ascending
    truth: np.ndarray  # (n, 3) or (n, 7); the first pose is at the origin
    stamps: np.ndarray  # (n,) seconds
    edges: Edges  # in arrival order
    description: str
    stated: tuple[StatedSigmas, ...] = (StatedSigmas(), StatedSigmas())  # odometry, closures

    @property
    def dimension(self) -> int:
        return 2 if self.truth.shape[1] == 3 else 3

    @property
    def false(self) -> np.ndarray:
        """For each edge, whether it is a wrong closure or a wrong reference."""
        return self.edges.false

    @property
    def slipped(self) -> np.ndarray:
        """For each edge, whether it is odometry that slipped."""
        return self.edges.slipped

    @property
    def true_closures(self) -> np.ndarray:
        """For each edge, whether it is a closure that is neither false nor copied."""
        return (self.edges.kinds == Kind.CLOSURE) & ~self.false & ~self.edges.copied

    @property
    def graph(self) -> Graph:
        """What a solver is given: a new copy of the edges, in arrival order, as stated."""
        edges, information = self.edges, self.edges.information.astype(float)
        for kind, stated in enumerate(self.stated):
            rows = edges.kinds == kind
            information[rows] = stated.information(information[rows], self.dimension)
        pairs, measurements = self.ids[edges.ends], edges.measurements.copy()
        return Graph(self.dimension, pairs, measurements, information, edges.kinds.copy())

    def dead_reckoning(self) -> np.ndarray:
        """The poses from odometry alone. A gap in it is bridged by the true motion."""
        odometry = self.edges[self.edges.kinds == Kind.ODOMETRY]
        steps = np.r_[self.truth[:1], arrays.between(self.truth[:-1], self.truth[1:])]
        steps[odometry.ends[:, 1]] = odometry.measurements
        return arrays.accumulate(steps)

    def changed(self, note: str, **changes: Any) -> World:
        """A copy with these changes and the note, its edges put back in arrival order."""
        world = replace(self, description=f"{self.description}, {note}", **changes)
        times = world.stamps[world.edges.ends]
        order = np.lexsort((times.min(axis=1), world.edges.kinds, times.max(axis=1)))
        return replace(world, edges=world.edges[order])
